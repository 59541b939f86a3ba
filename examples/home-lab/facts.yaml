# What the cluster looks like. `talgate snapshot` writes such a file from a real one.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - &control-plane
    name: attic
    role: ControlPlane
    talos: v1.11.6
    kubelet: v1.34.3
    installImage: ghcr.io/siderolabs/installer:v1.11.6
    schematic: ""
    extensions: []
    platform: metal
    secureBoot: false
    unpinnedImages: []
    apiServer: v1.34.3
    etcd: {healthy: true}
  - {<<: *control-plane, name: cellar, etcd: {healthy: true, leader: true}}
  - {<<: *control-plane, name: garage}
