genome: genome.fa.gz
gtf: genes.gtf.gz
# A file with commas, whose header is sample,fastq_1,fastq_2.
samples: study.csv
params: params.toml
# Leave out the command that you do not need.
commands: [count, call]
# Without a number of ranks, there is one for each of --cores.
ranks:
# With Snakemake's executor for SLURM, write "srun --mpi=pmix", and set ranks.
launcher: mpirun
