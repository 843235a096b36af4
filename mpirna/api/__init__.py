"""mpirna from Python. The commands run as processes of their own, so MPI never starts in the caller's."""
