"""Races mpiflow against mpi-operator, and measures it at scale. See docs/performance.md."""
