# New versions and rolling reboots go by themselves, and a reinstall for a new schematic waits until a person approves it.
# Change: match `step.goal != "Version"` to ask for rolling reboots too.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: approve-images
spec:
  rules:
    - name: approval
      match: step.goal == "Image"
      require: step.approved
      otherwise: Wait
      messageExpression: >-
        "A new schematic needs approval. Annotate the upgrade " + step.upgrade + " with `talgate.dev/approved: " +
        step.approval + "`."
