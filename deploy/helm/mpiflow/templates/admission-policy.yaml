{{- /*
The API server accepts mappings nested almost 10,000 deep, adds a few levels in managedFields, and then cannot
read what it has stored: every list of that kind fails, and nobody can delete the object. A CRD's rules cannot
see into a template, so this policy refuses it. Lists do not count, since managedFields stop at one.
*/}}
{{- $deepest := 30 }}

{{- /* CEL has no recursion. Takes `value`, an expression, and `levels`. */}}
{{- define "mpiflow.isShallow" -}}
type({{ .value }}) != map
{{- if .levels }}
{{- $key := print "k" .levels }}
{{- $child := dict "value" (printf "%s[%s]" .value $key) "levels" (sub .levels 1) }} || {{ .value }}.all({{ $key }}, {{ include "mpiflow.isShallow" $child }})
{{- end }}
{{- end }}

{{- if .Values.rbac.clusterRoles }}
{{- $name := print (include "mpiflow.globalName" .) "-nesting" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "mpiflow.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [kubeflow.org, mpiflow.io]
        apiVersions: ["*"]
        resources: [mpijobs, mpisweeps]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A job that was stored before the policy can still be cancelled and deleted.
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - message: the spec has mappings nested more than {{ $deepest }} deep
      expression: {{ include "mpiflow.isShallow" (dict "value" "dyn(object.spec)" "levels" $deepest) | quote }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "mpiflow.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  {{- with .Values.watchNamespace }}
  matchResources:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote . }} }
  {{- end }}
{{- end }}
