"""The `mpiflow` command."""
