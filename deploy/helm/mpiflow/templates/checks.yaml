{{- $temporal := .Values.temporal }}
{{- if not $temporal.address }}
{{- if gt (int .Values.replicas) 1 }}
{{- fail "replicas above 1 need temporal.address: the embedded Temporal server serves one pod" }}
{{- end }}
{{- if or $temporal.apiKeySecret.name (compact (values $temporal.tls)) }}
{{- fail "temporal.tls and temporal.apiKeySecret need temporal.address" }}
{{- end }}
{{- end }}

{{- if not (or .Values.rbac.clusterRoles .Values.watchNamespace) }}
{{- fail "rbac.clusterRoles=false needs watchNamespace" }}
{{- end }}

{{- if and .Values.monitoring.alerts (not .Values.monitoring.serviceMonitor) }}
{{- fail "monitoring.alerts needs monitoring.serviceMonitor, whose labels the rules select on" }}
{{- end }}

{{- range $flag, $value := dict "namespace" "watchNamespace" "lock-namespace" "lockNamespace" "network-policy" "networkPolicy" }}
{{- range $.Values.extraArgs }}
{{- if regexMatch (printf "^--?%s(=|$)" $flag) . }}
{{- fail (printf "set %s in place of %s in extraArgs, so that the roles follow it" $value .) }}
{{- end }}
{{- end }}
{{- end }}
