# New versions and rolling reboots go by themselves, and a reinstall for a new schematic waits until a person approves it.
# So does a version that brings a new schematic with it. The version's approval covers that.
# Change: put `step.goal != "Version"` first in `match` to ask for rolling reboots too.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: approve-images
spec:
  rules:
    - name: approval
      match: >-
        step.goal == "Image" ||
        (step.image.matches("/[0-9a-f]{64}:") && !step.image.contains("/" + node.schematic + ":"))
      require: step.approved
      otherwise: Wait
      messageExpression: >-
        "A new schematic needs approval. Annotate the upgrade " + step.upgrade + " with `talgate.dev/approved: " +
        step.approval + "`."
