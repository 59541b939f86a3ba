# What the cluster looks like. `talgate snapshot` writes such a file from a real one.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - &control-plane
    name: cp-1
    role: ControlPlane
    talos: v1.12.2
    kubelet: v1.34.3
    installImage: ghcr.io/siderolabs/installer:v1.12.2
    schematic: ""
    extensions: []
    platform: metal
    secureBoot: false
    unpinnedImages: []
    apiServer: v1.34.3
    etcd: {healthy: true}
  - {<<: *control-plane, name: cp-2}
  - {<<: *control-plane, name: cp-3, etcd: {healthy: true, leader: true}}
  - &worker
    name: w-1
    talos: v1.12.2
    kubelet: v1.34.3
    installImage: ghcr.io/siderolabs/installer:v1.12.2
    schematic: ""
    extensions: []
    platform: metal
    secureBoot: false
    unpinnedImages: []
  - {<<: *worker, name: w-2, talos: v1.13.1}
  - {<<: *worker, name: w-3, talos: v1.11.6}
