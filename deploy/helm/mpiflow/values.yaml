# No image is published: build one from the Dockerfile. The default name suits one loaded onto the nodes.
image:
  repository: localhost/mpiflow
  tag: "" # The chart's appVersion. May end in @sha256:...
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs temporal.address.
replicas: 1

# Run jobs in this namespace only. Empty means in all.
watchNamespace: ""
# Where our Lease and mpi-operator's are. Empty means the release's namespace and `mpi-operator`.
lockNamespace: ""
# Give each job a NetworkPolicy that lets only its own pods reach its pods.
networkPolicy: false
# More flags for mpiflow-worker, such as --gang-scheduling=volcano.
extraArgs: []
extraEnv: []

rbac:
  # With watchNamespace, false installs nothing cluster-scoped: no roles for users, no admission policy,
  # and no access to nodes' Leases, RuntimeClasses or mpi-operator's Lease.
  clusterRoles: true

temporal:
  # The host:port of your Temporal or Temporal Cloud. Empty runs the embedded server.
  address: ""
  namespace: default
  # A Secret that holds an API key. This turns TLS on.
  apiKeySecret:
    name: ""
    key: api-key
  tls:
    # Any setting below turns TLS on too.
    enabled: false
    # A Secret with ca.crt, if the system's authorities did not sign the server's certificate.
    caSecret: ""
    # A Secret with tls.crt and tls.key, for mutual TLS.
    clientSecret: ""
    # The name on the server's certificate, if it is not the address's host.
    serverName: ""
  embedded:
    image: temporalio/temporal:1.7.0
    resources:
      requests: { cpu: 100m, memory: 256Mi }
      limits: { memory: 2Gi }
    persistence:
      # Without a volume, each new pod starts with no history. Jobs carry on regardless.
      enabled: true
      size: 8Gi
      storageClass: "" # The cluster's default.

# The first two need the Prometheus Operator's CRDs; the third is a ConfigMap for Grafana's sidecar.
monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  # Put on all three, for your Prometheus to select on.
  labels: {}

resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 2Gi }
# On OpenShift, which picks the ids, set all three to null.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
