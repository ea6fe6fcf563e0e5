{{- /* Runs once the operator has lost its roles, and so can make no more launchers. */}}
{{- define "mpiflow.rules.uninstall" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, patch]
{{- end }}

{{- $name := print (include "mpiflow.name" .) "-uninstall" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- merge (dict "name" $name "annotations" $hook) (include "mpiflow.metadata" . | fromYaml) | toYaml | nindent 2 }}
{{- include "mpiflow.grant" (dict
  "root" .
  "name" (print (include "mpiflow.globalName" .) "-uninstall")
  "namespace" .Values.watchNamespace
  "account" $name
  "rules" (include "mpiflow.rules.uninstall" .)
  "annotations" $hook
) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- $last := merge (dict "helm.sh/hook-weight" "1") $hook }}
  {{- merge (dict "name" $name "annotations" $last) (include "mpiflow.metadata" . | fromYaml) | toYaml | nindent 2 }}
spec:
  activeDeadlineSeconds: 180
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "mpiflow.labels" . | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "mpiflow.pod" . | nindent 6 }}
      containers:
        - name: release
          {{- include "mpiflow.image" . | nindent 10 }}
          command: [mpiflow, release-launchers]
          args: [{{ with .Values.watchNamespace }}--namespace={{ . }}{{ else }}--all-namespaces{{ end }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "mpiflow.container" . | nindent 10 }}
