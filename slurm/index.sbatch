#!/bin/bash -l
# Builds the index of a human genome. Options before the script's name override those below:
#   sbatch slurm/index.sbatch --genome genome.fa.gz --gtf genes.gtf.gz --out index
# MPIRNA names the program if it is not on PATH, and MPIRNA_LAUNCHER is srun or mpirun.
#SBATCH --job-name=mpirna-index
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --output=mpirna-index-%j.log
#SBATCH --open-mode=append
set -e
# Load your site's modules here.
exec "${MPIRNA:-mpirna}" launch --launcher "${MPIRNA_LAUNCHER:-srun}" index "$@"
