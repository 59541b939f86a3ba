apiVersion: talgate.dev/v1alpha1
kind: Fleet
metadata:
  name: home
spec:
  clusters:
    - name: home
      flux: kubernetes/clusters/home
      facts: talos/talconfig.yaml
