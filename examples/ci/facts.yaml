apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
observedAt: "2026-03-04T06:00:00Z"
nodes:
  - &worker
    name: worker-1
    labels: {example.com/canary: "true"}
    talos: v1.11.6
    kubelet: v1.34.3
    installImage: ghcr.io/siderolabs/installer:v1.11.6
    schematic: ""
    extensions: []
    platform: metal
    secureBoot: false
    unpinnedImages: []
  - {<<: *worker, name: worker-2, labels: {}}
  - &control-plane {<<: *worker, name: cp-1, labels: {}, role: ControlPlane, apiServer: v1.34.3, etcd: {healthy: true}}
  - {<<: *control-plane, name: cp-2, etcd: {healthy: true, leader: true}}
  - {<<: *control-plane, name: cp-3}
