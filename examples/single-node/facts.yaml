# What the cluster looks like. `talgate snapshot` writes such a file from a real one.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - name: solo
    role: ControlPlane
    talos: v1.12.2
    kubelet: v1.34.3
    installImage: factory.talos.dev/metal-installer/c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac:v1.12.2
    schematic: c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac
    extensions: [iscsi-tools]
    platform: metal
    secureBoot: false
    unpinnedImages: []
    apiServer: v1.34.3
    etcd: {healthy: true}
