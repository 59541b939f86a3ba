# Names the nodes that lack a fix, whether or not an upgrade is planned. It holds nothing.
# Change: the versions, which are examples, to the first fixed patch of each minor that you run.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: vulnerable-nodes
spec:
  audits:
    - name: talos
      require: node.talos >= "v1.12.6" || (node.talos >= "v1.11.6" && node.talos.minor == 11)
      message: This Talos version lacks the fix. Upgrade to v1.11.6, or to v1.12.6 or later.
