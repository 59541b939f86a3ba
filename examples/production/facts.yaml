# What the cluster looks like. `talgate snapshot` writes such a file from a real one.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - &control-plane
    name: cp-a
    role: ControlPlane
    labels: {topology.kubernetes.io/zone: a}
    talos: v1.12.2
    kubelet: v1.33.7
    installImage: factory.talos.dev/metal-installer/c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac:v1.12.2
    schematic: c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac
    extensions: [iscsi-tools]
    platform: metal
    secureBoot: false
    unpinnedImages: []
    apiServer: v1.33.7
    etcd: {healthy: true}
  - {<<: *control-plane, name: cp-b, labels: {topology.kubernetes.io/zone: b}, etcd: {healthy: true, leader: true}}
  - {<<: *control-plane, name: cp-c, labels: {topology.kubernetes.io/zone: c}}
  - &worker
    name: web-a1
    labels: {topology.kubernetes.io/zone: a, example.com/canary: "true"}
    talos: v1.12.2
    kubelet: v1.33.7
    installImage: factory.talos.dev/metal-installer/c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac:v1.12.2
    schematic: c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac
    extensions: [iscsi-tools]
    platform: metal
    secureBoot: false
    unpinnedImages: []
  - {<<: *worker, name: web-a2, labels: {topology.kubernetes.io/zone: a}}
  - {<<: *worker, name: web-a3, labels: {topology.kubernetes.io/zone: a}}
  - {<<: *worker, name: disk-a, labels: {topology.kubernetes.io/zone: a, example.com/storage: "true"}}
  - {<<: *worker, name: web-b1, labels: {topology.kubernetes.io/zone: b}}
  - {<<: *worker, name: web-b2, labels: {topology.kubernetes.io/zone: b}}
  - {<<: *worker, name: web-b3, labels: {topology.kubernetes.io/zone: b}}
  - {<<: *worker, name: disk-b, labels: {topology.kubernetes.io/zone: b, example.com/storage: "true"}}
  - {<<: *worker, name: web-c1, labels: {topology.kubernetes.io/zone: c}}
  - {<<: *worker, name: web-c2, labels: {topology.kubernetes.io/zone: c}}
  - {<<: *worker, name: web-c3, labels: {topology.kubernetes.io/zone: c}}
  - {<<: *worker, name: disk-c, labels: {topology.kubernetes.io/zone: c, example.com/storage: "true"}}
collected:
  - {apiVersion: batch/v1, kind: Job, namespace: backup}
