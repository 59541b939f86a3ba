clusterName: home
talosVersion: ${talosVersion}
kubernetesVersion: ${kubernetesVersion}
endpoint: https://192.0.2.10:6443
allowSchedulingOnControlPlanes: true
nodes:
  - hostname: attic
    ipAddress: 192.0.2.11
    controlPlane: true
    installDisk: /dev/nvme0n1
  - hostname: cellar
    ipAddress: 192.0.2.12
    controlPlane: true
    installDisk: /dev/nvme0n1
  - hostname: garage
    ipAddress: 192.0.2.13
    controlPlane: true
    installDisk: /dev/nvme0n1
controlPlane:
  schematic:
    customization:
      systemExtensions:
        officialExtensions:
          - siderolabs/iscsi-tools
          - siderolabs/util-linux-tools
