"""Requests to the Kubernetes API, and list-and-watch caches."""
