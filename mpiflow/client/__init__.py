"""What users import. `mpiflow` exports these names lazily, so that importing it costs nothing."""
