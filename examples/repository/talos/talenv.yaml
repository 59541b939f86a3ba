talosVersion: v1.12.2
kubernetesVersion: v1.34.1
