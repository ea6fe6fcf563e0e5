"""Pure logic for trials and sweeps."""
