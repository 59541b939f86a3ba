# A node is drained only once the chosen pods, such as builds, have ended. It waits cordoned, so that no new one lands
# there. After an hour it is opened again, and the other nodes go past it.
# Change: the label and `timeout`.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: idle-nodes
spec:
  protectedPods:
    - name: idle
      labelSelector: {matchLabels: {example.com/long-running: "true"}}
      timeout: 1h
