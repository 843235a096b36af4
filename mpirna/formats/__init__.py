"""Files and their bytes. No MPI and no child processes."""
