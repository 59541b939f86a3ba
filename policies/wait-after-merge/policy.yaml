# A new target waits for three days after it reaches the cluster, in which others may find its faults. A rollback does
# not wait.
# Change: the 72h.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: wait-after-merge
spec:
  rules:
    - name: three-days
      match: step.to >= step.from
      require: now >= step.requestedAt + duration("72h")
      otherwise: Wait
      message: A new target waits for three days.
