# What the cluster looks like. `talgate snapshot` writes such a file from a real one.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - &control-plane
    name: cp-1
    role: ControlPlane
    talos: v1.12.6
    kubelet: v1.31.14
    installImage: ghcr.io/siderolabs/installer:v1.12.6
    schematic: ""
    extensions: []
    platform: metal
    secureBoot: false
    unpinnedImages: []
    apiServer: v1.31.14
    etcd: {healthy: true}
  - {<<: *control-plane, name: cp-2}
  - {<<: *control-plane, name: cp-3, etcd: {healthy: true, leader: true}}
  - &worker
    name: w-1
    talos: v1.12.6
    kubelet: v1.31.14
    installImage: ghcr.io/siderolabs/installer:v1.12.6
    schematic: ""
    extensions: []
    platform: metal
    secureBoot: false
    unpinnedImages: []
  - {<<: *worker, name: w-2}
  - {<<: *worker, name: w-3}
  - {<<: *worker, name: w-4}
