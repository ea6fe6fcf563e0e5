{{- define "mpiflow.name" -}}
{{ ternary .Release.Name (print .Release.Name "-mpiflow") (contains "mpiflow" .Release.Name) | trunc 53 | trimSuffix "-" }}
{{- end }}

{{/* For objects outside the release's namespace, where releases of one name could collide. */}}
{{- define "mpiflow.globalName" -}}
{{ include "mpiflow.name" . }}{{ if ne .Release.Namespace "mpiflow" }}.{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "mpiflow.labels" -}}
app.kubernetes.io/name: mpiflow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mpiflow.selector" -}}
{{ include "mpiflow.labels" . }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "mpiflow.metadata" -}}
name: {{ include "mpiflow.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mpiflow.labels" . | nindent 2 }}
{{- end }}

{{- define "mpiflow.image" -}}
{{- if regexMatch ":[^/]*$" .Values.image.repository }}
{{- fail "image.repository must have no tag; put that in image.tag" }}
{{- end -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What every pod of ours has. */}}
{{- define "mpiflow.pod" -}}
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- mergeOverwrite $restricted .Values.podSecurityContext | toYaml | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container of ours has. */}}
{{- define "mpiflow.container" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/*
A role and its binding. Takes `root`, `name`, `account` and `rules`, and optionally `annotations`.
Without a `namespace` it is cluster-wide.
*/}}
{{- define "mpiflow.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "mpiflow.labels" .root | fromYaml) }}
{{- $metadata = merge $metadata (pick . "annotations") }}
{{- with .namespace }}{{ $metadata = set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
