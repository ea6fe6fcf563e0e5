apiVersion: v1
kind: Namespace
metadata:
  name: mpiflow
  labels:
    pod-security.kubernetes.io/enforce: restricted
