# Patches go by themselves, and a new minor waits until a person approves it. The plan shows the whole way, and later
# passes wait too. See approve-minors-skip for letting the rest go on.
# Change: add `&& step.kind == "Talos"` to `match`, to ask only for Talos.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: approve-minors-wait
spec:
  rules:
    - name: approval
      match: step.from.minorsBehind(step.to) != 0
      require: step.approved
      otherwise: Wait
      messageExpression: >-
        "A new minor needs approval. Annotate the upgrade " + step.upgrade + " with `talgate.dev/approved: " +
        step.approval + "`."
