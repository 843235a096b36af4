"""Everything that knows about ranks, and the only user of mpi4py."""
