# All that mpirna needs, for a workstation. On a cluster, take out openmpi and load the site's MPI.
#
#     conda env create --file examples/environment.yml
#     conda activate mpirna
#     pip install .
name: mpirna
channels:
  - conda-forge
  - bioconda
dependencies:
  - python=3.12
  - pip
  - c-compiler
  - openmpi=4.1
  - openjdk=17
  - star=2.7.11b
  - gatk4=4.6.2.0
  - subread
  - fastp
  - hisat2
