# Deleting these deletes jobs, so they are kept out of the base that an uninstall deletes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds.yaml
