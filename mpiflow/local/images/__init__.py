"""Container images built on the spot, with no registry and no container engine."""
