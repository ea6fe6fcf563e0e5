{{- define "mpiflow.monitoringMetadata" -}}
{{ merge (include "mpiflow.metadata" . | fromYaml) (dict "labels" .Values.monitoring.labels) | toYaml }}
{{- end -}}

apiVersion: v1
kind: Service
metadata:
  {{- include "mpiflow.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # The metrics of an unready replica say what is wrong with it.
  selector:
    {{- include "mpiflow.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 8081, targetPort: metrics }

{{- /* Each release gets a `job` label of its own, so that one's leader cannot silence another's alert. */}}
{{- $job := include "mpiflow.globalName" . }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "mpiflow.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "mpiflow.labels" . | nindent 6 }}
  endpoints:
    - port: metrics
      honorLabels: true # Keeps the job's namespace on mpi_operator_job_info.
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ $job }} }
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "mpiflow.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="mpiflow"` (printf "job=%q" $job) | trim | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (include "mpiflow.monitoringMetadata" . | fromYaml) (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  mpiflow.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
