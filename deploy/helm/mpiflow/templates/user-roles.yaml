{{- /* Each joins the role of its name in Kubernetes and in Kubeflow. None may write a status, which is our memory. */}}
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
    {{- if eq $role "edit" }}
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-mpijobs-admin: "true"
    {{- end }}
{{- if eq $role "admin" }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.authorization.kubeflow.org/aggregate-to-kubeflow-mpijobs-admin: "true"
{{- else }}
rules:
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, mpijobs/status, mpijobs/scale]
    verbs: [get, list, watch]
  - apiGroups: [mpiflow.io]
    resources: [mpisweeps, mpisweeps/status]
    verbs: [get, list, watch]
  {{- if eq $role "edit" }}
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, mpijobs/scale]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [mpiflow.io]
    resources: [mpisweeps]
    verbs: [create, update, patch, delete, deletecollection]
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
