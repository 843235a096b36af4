#!/bin/bash -l
# Counts the genes of many human samples or cells. Options before the script's name override those below:
#   sbatch slurm/count.sbatch --genome genome.fa.gz --gtf genes.gtf.gz --index index --samples plate.csv --out counts
# MPIRNA names the program if it is not on PATH, and MPIRNA_LAUNCHER is srun or mpirun.
#SBATCH --job-name=mpirna-count
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=20
#SBATCH --cpus-per-task=1
#SBATCH --mem=60G
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --output=mpirna-count-%j.log
#SBATCH --open-mode=append
set -e
# Load your site's modules here.
exec "${MPIRNA:-mpirna}" launch --launcher "${MPIRNA_LAUNCHER:-srun}" count "$@"
