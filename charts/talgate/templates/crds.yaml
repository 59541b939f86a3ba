{{- /* Templates, because Helm never upgrades what is in crds/. Deleting a CRD would delete every document and run. */}}
{{- if .Values.crds.install }}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "kustomize.toolkit.fluxcd.io/prune" "disabled"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
}}
{{- /* As text: toYaml would drop the quotes of "=", which YAML 1.1 does not read as a string. */}}
{{- $metadata := printf "\nmetadata:\n  annotations:%s\n" (toYaml $keep | nindent 4) }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{ $.Files.Get $path | replace "\r\n" "\n" | replace "\nmetadata:\n" $metadata | trim }}
{{- end }}
{{- end }}
