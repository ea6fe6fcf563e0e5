{{- define "mpiflow.rules.jobs" -}}
# Signals patch a job. Sweeps create and delete jobs.
- apiGroups: [kubeflow.org]
  resources: [mpijobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [kubeflow.org]
  resources: [mpijobs/status]
  verbs: [patch]
- apiGroups: [mpiflow.io]
  resources: [mpisweeps]
  verbs: [get, list, watch, patch]
- apiGroups: [mpiflow.io]
  resources: [mpisweeps/status]
  verbs: [patch]
# Owner references that block deletion need these, where the API server enforces it.
- apiGroups: [kubeflow.org]
  resources: [mpijobs/finalizers]
  verbs: [update]
- apiGroups: [mpiflow.io]
  resources: [mpisweeps/finalizers]
  verbs: [update]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete, deletecollection]
# For stall checks and trials' metrics.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [secrets, services]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [get, list, watch, create, update, delete]
{{- if .Values.networkPolicy }}
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, update, delete]
{{- end }}
# Checkpoint claims. An unbound one is replaced when its job's spec changes.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
# A budget that miscounts a job's pods gets a companion.
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch, create, update, delete]
# A sweep's TensorBoard.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, create]
# Pods' Events tell why they stopped or cannot start.
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
# To start mpirun only when the workers' names resolve.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
# To take over launchers that mpi-operator made.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, patch, delete]
{{- end }}

{{- define "mpiflow.rules.election" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames:
    - mpiflow{{ with .Values.watchNamespace }}-{{ . }}{{ end }}
    {{- if .Values.lockNamespace }}
    - mpi-operator
    {{- end }}
  verbs: [get, update]
{{- end }}

{{- define "mpiflow.rules.cluster" -}}
# Its UID tells this cluster from others on the same Temporal.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
# Pod overhead counts towards a gang's resources.
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
{{- if not .Values.lockNamespace }}
# Keeps the two operators apart. Not a Role, since mpi-operator's namespace may not exist.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [mpi-operator]
  verbs: [get, update]
{{- end }}
{{- end }}

{{- define "mpiflow.rules.nodes" -}}
# Heartbeats tell a dead node from a failed job.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "mpiflow.metadata" . | nindent 2 }}

{{- $namespaces := dict "jobs" .Values.watchNamespace "election" (.Values.lockNamespace | default .Release.Namespace) }}
{{- if .Values.rbac.clusterRoles }}
{{- $namespaces = merge $namespaces (dict "cluster" "" "nodes" "kube-node-lease") }}
{{- end }}
{{- range $purpose, $namespace := $namespaces }}
{{- include "mpiflow.grant" (dict
  "root" $
  "name" (printf "%s-%s" (include "mpiflow.globalName" $) $purpose)
  "namespace" $namespace
  "account" (include "mpiflow.name" $)
  "rules" (include (print "mpiflow.rules." $purpose) $)
) }}
{{- end }}
