#!/bin/bash -l
# Calls the variants of a human cohort. Options before the script's name override those below:
#   sbatch slurm/call.sbatch --genome genome.fa.gz --index index --samples cohort.csv --out results
# MPIRNA names the program if it is not on PATH, and MPIRNA_LAUNCHER is srun or mpirun.
#SBATCH --job-name=mpirna-call
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=20
#SBATCH --cpus-per-task=1
#SBATCH --mem=120G
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --output=mpirna-call-%j.log
#SBATCH --open-mode=append
set -e
# Load your site's modules here.
exec "${MPIRNA:-mpirna}" launch --launcher "${MPIRNA_LAUNCHER:-srun}" call "$@"
