genome: genome.fa.gz
gtf: genes.gtf.gz
# A CSV file with the columns sample, fastq_1 and fastq_2.
samples: study.csv
params: params.toml
# Leave out the command that you do not need.
commands: [count, call]
# Without a number of ranks, there is one for each of --cores.
ranks:
# With Snakemake's executor for SLURM, write "srun --mpi=pmix", and set ranks.
launcher: mpirun
