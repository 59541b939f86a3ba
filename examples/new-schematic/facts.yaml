# Three workers, of which the newest was installed with the new schematic.
apiVersion: talgate.dev/v1alpha1
kind: ClusterFacts
nodes:
  - name: w-1
    talos: v1.12.6
    kubelet: v1.34.3
    installImage: factory.talos.dev/metal-installer/c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac:v1.12.6
    schematic: c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac
    extensions: [iscsi-tools]
    platform: metal
    secureBoot: false
  - name: w-2
    talos: v1.12.6
    kubelet: v1.34.3
    installImage: factory.talos.dev/metal-installer/c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac:v1.12.6
    schematic: c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac
    extensions: [iscsi-tools]
    platform: metal
    secureBoot: false
  - name: w-3
    talos: v1.12.6
    kubelet: v1.34.3
    installImage: factory.talos.dev/metal-installer/613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245:v1.12.6
    schematic: 613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245
    extensions: [iscsi-tools, util-linux-tools]
    platform: metal
    secureBoot: false
