apiVersion: v2
name: mpiflow
description: Runs Kubeflow MPIJobs, each as a durable Temporal workflow.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
