"""Pure logic: the spec, names, manifests, what pods mean, policy and status."""
