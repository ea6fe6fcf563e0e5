"""Run Kubeflow MPIJobs on Kubernetes, each as a durable Temporal workflow."""
