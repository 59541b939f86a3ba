# Every node is a minor behind in both Talos and Kubernetes.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7, apiServer: v1.33.7, etcd: {healthy: true}}
  - {name: cp-2, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7, apiServer: v1.33.7, etcd: {healthy: true}}
  - {name: cp-3, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7, apiServer: v1.33.7, etcd: {healthy: true}}
  - {name: w-1, talos: v1.11.6, kubelet: v1.33.7}
  - {name: w-2, talos: v1.11.6, kubelet: v1.33.7}
