{{- if .Values.peers.reader }}
# What the clusters that follow this one read it with. It can change nothing.
apiVersion: v1
kind: ServiceAccount
{{ include "talgate.metadata" (list . "talgate-peer") }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "talgate.clusterMetadata" (list . "talgate-peer") }}
rules:
  - {apiGroups: [talgate.dev], resources: [talosupgrades, kubernetesupgrades], verbs: [list]}
  # Whether a controller is running, and what its clock says.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [talgate], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "talgate.clusterMetadata" (list . "talgate-peer") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: talgate-peer}
subjects:
  - {kind: ServiceAccount, name: talgate-peer, namespace: {{ quote .Release.Namespace }}}
{{- end }}
