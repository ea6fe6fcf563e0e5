"""Real Kubernetes nodes, and the network between them, in private namespaces."""
