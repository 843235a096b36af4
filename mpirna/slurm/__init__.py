"""Jobs on a SLURM cluster: their size, their scripts, and their life inside an allocation."""
