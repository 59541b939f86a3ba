# A node gets a new minor only once a person approves it. Until then it is skipped, so that other nodes, and the other
# kind of upgrade, still get their patches.
# Change: add `&& step.kind == "Talos"` to `match`, to ask only for Talos.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: approve-minors-skip
spec:
  rules:
    - name: approval
      match: step.from.minorsBehind(step.target) > 0
      require: step.approved
      otherwise: Skip
      messageExpression: >-
        "A new minor needs approval. Annotate the upgrade " + step.upgrade + " with `talgate.dev/approved: " +
        step.approval + "`."
