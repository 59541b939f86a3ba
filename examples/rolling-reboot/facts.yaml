# w-2 has booted since the time that the upgrade names.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.12.6, kubelet: v1.34.3, apiServer: v1.34.3, etcd: {healthy: true}, bootedAt: "2026-01-10T08:00:00Z"}
  - {name: cp-2, role: ControlPlane, talos: v1.12.6, kubelet: v1.34.3, apiServer: v1.34.3, etcd: {healthy: true}, bootedAt: "2026-01-10T08:00:00Z"}
  - {name: cp-3, role: ControlPlane, talos: v1.12.6, kubelet: v1.34.3, apiServer: v1.34.3, etcd: {healthy: true}, bootedAt: "2026-01-10T08:00:00Z"}
  - {name: w-1, talos: v1.12.6, kubelet: v1.34.3, bootedAt: "2026-01-10T08:00:00Z"}
  - {name: w-2, talos: v1.12.6, kubelet: v1.34.3, bootedAt: "2026-03-04T08:00:00Z"}
