{{- if gt (int .Values.replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "mpiflow.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # An outage of Temporal must not block a drain.
  selector:
    matchLabels:
      {{- include "mpiflow.selector" . | nindent 6 }}
{{- end }}
