# An identity that can plan, and change nothing.
apiVersion: v1
kind: Namespace
metadata:
  name: talgate-ci
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reader
  namespace: talgate-ci
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: talgate-ci-reader
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  # Its uid tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # Steps in flight, failures and soaks.
  - apiGroups: [talgate.dev]
    resources: [upgraderuns]
    verbs: [get, list]
  # When their targets were requested.
  - apiGroups: [talgate.dev]
    resources: [talosupgrades, kubernetesupgrades]
    verbs: [list]
  # Which APIs are in use that the next Kubernetes minor removes.
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: talgate-ci-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: talgate-ci-reader
subjects:
  - kind: ServiceAccount
    name: reader
    namespace: talgate-ci
