apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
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
  - {<<: *worker, name: w-2}
  - {<<: *worker, name: w-3}
  - {<<: *worker, name: w-4}
  - {<<: *worker, name: w-5}
  - &control-plane
    <<: *worker
    name: cp-1
    role: ControlPlane
    apiServer: v1.34.3
    etcd: {healthy: true}
  - {<<: *control-plane, name: cp-2}
  - {<<: *control-plane, name: cp-3}
