# true: plan and report with the Talos role os:reader, and change nothing. false: carry out upgrades, with os:admin.
observe: true

image:
  # No image is published. Build one from the Dockerfile, and name it here.
  repository: talgate
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads. The other takes over while the leader's node reboots. A single node needs only one.
replicas: 2

talos:
  # A Secret of your own, with a talosconfig under the key `config`. Without it, Talos issues and renews one for a
  # talos.dev ServiceAccount, whose CRD exists only once kubernetesTalosAPIAccess is enabled.
  existingSecret: ""
  # false: leave that ServiceAccount out. The pod then starts, and reports that it has no credential.
  serviceAccount: true

crds:
  # They are upgraded with the chart, and an uninstall leaves them and your documents in place.
  install: true

rbac:
  # The kinds that health checks and policies may read. A missing one shows in the upgrade's status, with the rule
  # to add to extraRead.
  read:
    - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, pods]}
    - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets]}
    - {apiGroups: [batch], resources: [cronjobs, jobs]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets]}
    - {apiGroups: [storage.k8s.io], resources: [volumeattachments]}
    - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations]}
    - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases]}
    - apiGroups: [source.toolkit.fluxcd.io]
      resources: [buckets, gitrepositories, helmcharts, helmrepositories, ocirepositories]
    - {apiGroups: [argoproj.io], resources: [applications]}
    - {apiGroups: [ceph.rook.io], resources: [cephclusters]}
    - {apiGroups: [dragonflydb.io], resources: [dragonflies]}
    - {apiGroups: [garage.rajsingh.info], resources: [garageclusters]}
    - {apiGroups: [kopiur.home-operations.com], resources: [restores, snapshots]}
    - {apiGroups: [longhorn.io], resources: [nodes, volumes]}
    - {apiGroups: [miroir.home-operations.com], resources: [miroirnodegroups]}
    - {apiGroups: [postgresql.cnpg.io], resources: [backups, clusters]}
    - {apiGroups: [velero.io], resources: [backups, restores]}
    - {apiGroups: [volsync.backube], resources: [replicationdestinations, replicationsources]}
  extraRead: []

webhook:
  enabled: true
  port: 9443
  # Also review tuppr's TalosUpgrade and KubernetesUpgrade against your policies.
  guardTuppr: false

# Where the queries of policies are asked. The Secrets are in this namespace, and may appear or be renewed later.
prometheus:
  # With any path before /api/v1, such as http://prometheus-operated.monitoring:9090 or http://mimir-gateway/prometheus.
  url: ""
  # A Secret with a bearer token under the key `token`.
  tokenSecret: ""
  # In place of a token: a user, and a Secret with the key `password`.
  username: ""
  passwordSecret: ""
  # A Secret with the key `ca.crt`. Default: the image's CA certificates.
  caSecret: ""
  # For Mimir, Cortex or Thanos.
  tenant: ""
  # Default: X-Scope-OrgID.
  tenantHeader: ""

# What a policy's `follows` calls this cluster, which never waits for itself. See docs/guides/fleet.md.
clusterName: ""
peers:
  # For a cluster that follows others: a Secret in this namespace with the key `kubeconfig`, whose contexts have their
  # names. It may appear or be renewed later.
  kubeconfigSecret: ""
  # For a cluster that others follow: the read-only ServiceAccount talgate-peer.
  reader: false

# Where the silences of an upgrade are held, such as http://alertmanager-operated.monitoring:9093.
# A URL with a password belongs in a Secret: pass it as TALGATE_ALERTMANAGER_URL in extraEnv instead.
alertmanagerUrl: ""
# A Secret in this namespace with the key `url`, and optionally `format`, to which notifications are sent.
# The URL is a webhook's, or one of Apprise's, such as discord://ID/TOKEN.
notifySecret: ""

metrics:
  # The probes use it too.
  port: 8080
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # Who may call the webhook: the control planes' addresses. Empty: anyone.
  webhookFrom: []
  # Who may read the metrics. Empty: anyone.
  metricsFrom: []
  # Egress is allowed to DNS and to these ports: the Kubernetes API, before and after its Service, and the Talos API.
  egressPorts: [443, 6443, 50000]
  # More egress rules, such as for Prometheus and Alertmanager.
  extraEgress: []

# Where the webhook and the metrics listen. In a cluster whose first address family is IPv6: "[::]".
listenAddress: 0.0.0.0
log: talgate=info,error
extraArgs: []
extraEnv: []

# Memory grows with the number of nodes, so there is no limit: one that is too low would kill a run's controller.
resources:
  requests: {cpu: 10m, memory: 64Mi}

priorityClassName: system-cluster-critical
podAnnotations: {}
podLabels: {}
nodeSelector: {}
# Added to those for control planes, cordons and nodes that are not ready.
extraTolerations: []
# Replaces the default, which keeps the replicas apart and off a node that is being upgraded.
affinity: {}
