# mpirna with all its tools, for one machine. In a checkout:
#
#     docker build --file examples/Dockerfile --tag mpirna .
#     docker run --rm --user "$(id -u):$(id -g)" --shm-size 2g --volume "$PWD:/data" mpirna mpirun -np 20 mpirna demo
FROM debian:12

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates fastp gcc hisat2 libc6-dev maven openjdk-17-jre-headless openmpi-bin python3-dev python3-venv \
        rna-star subread \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/source
RUN python3 -m venv /opt/mpirna && /opt/mpirna/bin/pip install --no-cache-dir '/opt/source[htseq,s3]'
ENV PATH=/opt/mpirna/bin:$PATH

# This is outside any home folder, so that every user finds it.
RUN mpirna install-gatk --prefix /opt --release 4.6.2.0
ENV MPIRNA_GATK=/opt/gatk-4.6.2.0/gatk

WORKDIR /data
