{{- /* Each joins the role of its name in Kubernetes and in Kubeflow. None may write a status, which is our memory. */}}
{{- /* None has an aggregationRule: its controller can bring a deleted role back, which blocks the next install. */}}
{{- if .Values.rbac.clusterRoles }}
{{- range $role := list "view" "edit" "admin" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mpiflow.globalName" $ }}-{{ $role }}
  labels:
    {{- include "mpiflow.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-{{ $role }}: "true"
rules:
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, mpijobs/status, mpijobs/scale]
    verbs: [get, list, watch]
  - apiGroups: [mpiflow.io]
    resources: [mpisweeps, mpisweeps/status]
    verbs: [get, list, watch]
  {{- if ne $role "view" }}
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, mpijobs/scale]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [mpiflow.io]
    resources: [mpisweeps]
    verbs: [create, update, patch, delete, deletecollection]
  {{- end }}
{{- end }}
{{- end }}
