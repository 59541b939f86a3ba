# The rules that are always on. This file is compiled into talgate; it is not a document to apply.
#
# The planner's own code adds these, of which only room-to-drain can be waived:
#   selects-nodes: an upgrade selects something that it may move (Deny).
#   one-target: no two upgrades move the same thing on one node (Deny).
#   known-facts: the versions that the route needs are known (Unknown).
#   known-release: the catalog has the minors that the route passes through (Unknown).
#   one-control-plane: at most one control plane has a step in flight (Wait).
#   failed-step: no step has failed since a person last retried (Wait).
#   drain-blockers: no PodDisruptionBudget is likely to block a drain (Warn).
#   room-to-drain: a node that could take a drained node's pods is ready and not cordoned (Wait).
#   same-step: a step that has its permit is still the one that the plan would start (Wait).
#   back-off: a step that was withdrawn again and again has waited before its next try (Wait).
#   schematic-drift: a node at its target runs the schematic that its annotation and machine config name (Warn).
#   drain-once: `drainOnce` applies to each worker that needs both steps (Warn).
spec:
  variables:
    - name: installs
      expression: step.kind == "Talos" && step.goal != "Reboot"
    - name: allowedSkew
      expression: "cluster.kubelet.oldest.minor < 25 ? 2 : 3"
    - name: otherControlPlanes
      expression: cluster.controlPlanes.filter(n, n.name != node.name)
    - name: supported
      expression: 'catalog.kubernetesFor(step.kind == "Talos" ? step.to : node.talos)'
    # The Kubernetes components that this Talos must run after the step.
    - name: components
      expression: >-
        step.kind != "Talos" ? [step.to] : node.role == "ControlPlane" ? [node.kubelet, node.apiServer] : [node.kubelet]
    - name: unsupported
      expression: >-
        vars.components.filter(v, v.minorsBehind(vars.supported.min) > 0 || v.minorsBehind(vars.supported.max) < 0)
    - name: emptySchematic
      expression: '"376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"'
    - name: keepsSchematic
      expression: >-
        node.schematic == "" || node.schematic == vars.emptySchematic || step.image.contains("/" + node.schematic + ":")
    # Also behind a mirror.
    - name: stockImage
      expression: step.image.contains("/siderolabs/installer:")
    - name: genericImage
      expression: vars.stockImage || step.image.matches("/installer(-secureboot)?/[^/:]+:[^/]+$")
    - name: platformImage
      expression: >-
        step.image.matches("/(akamai|alibabacloud|aws|azure|cloudstack|container|digital-ocean|exoscale|gcp|hcloud|metal|nocloud|opennebula|openstack|oracle|scaleway|upcloud|vmware|vultr)-installer(-secureboot)?(/[^/:]+)?:[^/]+$")
    - name: platformInImage
      expression: vars.installs && (step.to.major > 1 || step.to.minor >= 10)
    - name: needsPlatform
      expression: vars.platformInImage && !(node.platform in ["metal", "container"])
    - name: factoryUrl
      expression: >-
        node.annotations[?"talgate.dev/factory-url"]
          .orValue(node.annotations[?"tuppr.home-operations.com/factory-url"].orValue(""))
    - name: wellFormedImage
      expression: >-
        step.image.matches("^(([A-Za-z0-9.-]+|\\[[0-9A-Fa-f:]+\\])(:[0-9]+)?/)?[a-z0-9]+([._-]+[a-z0-9]+|/[a-z0-9]+)*:[^/:]+$")
    - name: wrongFactory
      expression: vars.factoryUrl.matches("^[^/]+/*$|/[0-9a-f]{64}/*$")
    - name: unpublishedImage
      expression: (step.to.major > 1 || step.to.minor >= 14) && vars.stockImage
    - name: extensions
      expression: node.extensions.filter(e, e != "schematic" && e != "modules.dep")
    # A ControlPlane step stands for the followers too.
    - name: removed
      expression: >-
        node.removals.filter(r, (r.component == "kubelet") == (step.kind == "Kubelet") &&
                                step.from.minorsBehind(r.release) > 0 && step.to.minorsBehind(r.release) <= 0)

  rules:
    - name: kubelet-skew
      match: step.kind == "ControlPlane"
      require: cluster.kubelet.oldest.minorsBehind(step.to) <= vars.allowedSkew
      messageExpression: >-
        nodes.filter(n, n.kubelet == cluster.kubelet.oldest)[0].name + "'s kubelet " + string(cluster.kubelet.oldest) +
        " would be " + string(cluster.kubelet.oldest.minorsBehind(step.to)) + " minors behind " + string(step.to) +
        ". This can reach " + string(step.from) + "; upgrade the " +
        (cluster.controlPlanes.exists(n, n.kubelet == cluster.kubelet.oldest) ? "kubelets" : "workers") +
        " to go further."

    - name: kubelet-not-newer
      match: step.kind == "Kubelet"
      require: step.to.minorsBehind(cluster.apiServer.oldest) >= 0
      messageExpression: >-
        "A kubelet at " + string(step.to) + " would be newer than the API server at " +
        string(cluster.apiServer.oldest) + ". Upgrade every control plane first."

    - name: api-server-skew
      match: step.kind == "ControlPlane"
      require: vars.otherControlPlanes.all(n, n.apiServer.minorsBehind(step.to) in [-1, 0, 1])
      messageExpression: >-
        "An API server at " + string(step.to) + " would be more than one minor from " +
        vars.otherControlPlanes.filter(n, !(n.apiServer.minorsBehind(step.to) in [-1, 0, 1]))
        .map(n, n.name + "'s " + string(n.apiServer)).join(" and ") + ". Let the upgrade select every control plane."

    - name: talos-supports-kubernetes
      match: step.from.minorsBehind(step.to) != 0
      require: >-
        vars.components.all(v, v.minorsBehind(vars.supported.min) <= 0 && v.minorsBehind(vars.supported.max) >= 0)
      messageExpression: >-
        "Talos " + string(step.kind == "Talos" ? step.to : node.talos) + " supports Kubernetes 1." +
        string(vars.supported.min.minor) + " to 1." + string(vars.supported.max.minor) + ", not " +
        string(vars.unsupported[0]) + ". " +
        (vars.unsupported[0].minorsBehind(vars.supported.min) > 0
          ? "Upgrade Kubernetes to 1." + string(vars.supported.min.minor) + " or later first."
          : catalog.talosFor(vars.unsupported[0]) != ""
            ? "That needs Talos " + catalog.talosFor(vars.unsupported[0]) + " or later."
            : "No Talos in the catalog supports that. If one does, add it in a ReleaseCatalog, from its release notes: " +
              "`talos: [{latest: <version>, kubernetes: {min: <oldest minor>, max: <newest minor>}}]`.")

    - name: removed-in-use
      match: step.kind != "Talos" && has(node.removals) && step.from.minorsBehind(step.to) > 0
      require: size(vars.removed) == 0
      messageExpression: >-
        "Kubernetes " + string(step.to) + " no longer has " +
        vars.removed.map(r, r.component + "'s " + r.kind + " " + r.name).join(", ") + "." +
        (vars.removed.exists(r, r.kind != "API") ? " Take such settings out of the machine config." : "") +
        (vars.removed.exists(r, r.kind == "API")
          ? " The API server has had requests for such an API since it started: move its clients on." : "") +
        " To go ahead regardless, add a waiver for builtin/removed-in-use."

    - name: no-downgrade
      require: step.to >= step.from
      messageExpression: >-
        string(step.to) + " is older than the running " + string(step.from) +
        ". To roll back on purpose, add a waiver for builtin/no-downgrade with `version: " + string(step.target) + "`."

    - name: rollback-limit
      match: step.to < step.from
      require: 'step.to.minorsBehind(step.from) <= (step.kind == "Talos" && node.role == "Worker" ? 1 : 0)'
      messageExpression: >-
        "Going from " + string(step.from) + " back to " + string(step.to) + " is not safe, and no waiver allows it. " +
        "A rollback stays within the minor or, for Talos on a worker, goes one minor back."

    - name: keeps-extensions
      match: >-
        vars.installs && step.schematic == "" &&
        (vars.factoryUrl == "" ||
         node.annotations[?"talgate.dev/schematic"]
           .orValue(node.annotations[?"tuppr.home-operations.com/schematic"].orValue("")) == "")
      require: >-
        vars.keepsSchematic &&
        (!(vars.stockImage || step.image.contains(vars.emptySchematic)) ||
         size(vars.extensions) == 0)
      messageExpression: >-
        step.image + (vars.keepsSchematic ? " would drop the extensions " + vars.extensions.join(", ")
                                          : " does not have the running schematic " + node.schematic) +
        ". Correct machine.install.image, or choose the image with the Node's talgate.dev/factory-url and " +
        "talgate.dev/schematic annotations."

    - name: keeps-secure-boot
      match: >-
        vars.installs &&
        (vars.stockImage || step.image.matches("/([a-z0-9-]+-)?installer(-secureboot)?/[^/:]+:[^/]+$"))
      require: step.image.contains("installer-secureboot/") == node.secureBoot
      messageExpression: >-
        step.image + (node.secureBoot ? " is not a SecureBoot image, and the node boots with SecureBoot."
                                      : " is a SecureBoot image, and the node boots without SecureBoot.") +
        " Correct machine.install.image, or the Node's talgate.dev/factory-url annotation."

    - name: keeps-platform
      match: vars.platformInImage && node.platform != "container"
      require: >-
        vars.genericImage ? node.platform in ["metal", "equinixMetal"]
                          : !vars.platformImage || step.image.contains("/" + node.platform + "-installer")
      messageExpression: >-
        step.image + " is not an installer for " + node.platform + ". From Talos 1.10 the platform comes with the image, " +
        "so the node would come back as another, without its network. Name an Image Factory's " +
        (node.platform == "equinixMetal" ? "" : node.platform + "-") +
        "installer in " + (vars.factoryUrl == "" ? "machine.install.image, or in " : "") +
        "the Node's talgate.dev/factory-url annotation."

    # What the three rules above cannot tell from an image's name.
    - name: recognised-image
      match: vars.installs
      require: >-
        vars.genericImage || vars.platformImage
          ? node.schematic != "" || size(vars.extensions) == 0 || step.schematic != "" || vars.factoryUrl != "" ||
            vars.stockImage || step.image.contains(vars.emptySchematic)
          : !vars.needsPlatform && (step.image.contains("secureboot") || !node.secureBoot)
      otherwise: Warn
      messageExpression: >-
        vars.genericImage || vars.platformImage
          ? "Make sure that " + step.image + " has the extensions " + vars.extensions.join(", ") +
            ". The node runs them with no schematic to compare."
          : vars.needsPlatform
            ? "The name " + step.image + " does not show its platform. From Talos 1.10 the platform comes with the image, " +
              "so make sure that this one was built for " + node.platform + ": a copy of the stock installer is for metal."
            : "Make sure that " + step.image + " is signed for SecureBoot, which the node boots with. Its name does not show that."

    - name: usable-image
      match: vars.installs
      require: vars.wellFormedImage && !vars.wrongFactory && !vars.unpublishedImage
      messageExpression: >-
        vars.wellFormedImage && !vars.wrongFactory
          ? step.image + " is the stock installer, which is not published from Talos 1.14. Name an Image Factory's " +
            "installer, or a mirror of one, in machine.install.image."
          : "`" + step.image + "` is not the name of an installer image. " +
            (vars.factoryUrl == ""
              ? "Correct machine.install.image."
              : "The Node's factory-url annotation takes a registry and a repository, with no scheme, id or tag, such as " +
                "factory.talos.dev/metal-installer. Its schematic annotation takes the schematic's id.")

    - name: not-a-container
      match: step.kind == "Talos"
      require: node.platform != "container"
      message: >-
        Talos runs in a container here, where it cannot upgrade itself. Replace the container, or leave the node out
        with a nodeSelector or a Skip rule.

    # The planner gives such a node MachineService.Upgrade, which passes the arguments on. Talos means to drop it in 1.18.
    - name: keeps-kernel-args
      match: vars.installs && (step.from.major > 1 || step.from.minor >= 13) && node.usesKernelArgs
      require: step.from.major == 1 && step.from.minor < 18
      message: >-
        This Talos has no upgrade call that keeps machine.install.extraKernelArgs. Move the arguments into the node's
        schematic, and set machine.install.grubUseUKICmdline.

    - name: pinned-kubernetes
      match: step.kind == "Talos" && step.goal == "Version"
      require: size(node.unpinnedImages) == 0
      messageExpression: >-
        "The machine config names no image for " + node.unpinnedImages.join(", ") + ", so the reboot would move " +
        "Kubernetes to the default of Talos " + string(step.to) + ". Name the versions that run now, as in " +
        "`machine.kubelet.image: ghcr.io/siderolabs/kubelet:" + string(node.kubelet) + "`." +
        (node.unpinnedImages.all(i, i == "kubelet")
          ? "" : " The others are `image` in cluster.apiServer, controllerManager, scheduler and proxy.")
      message: The machine config leaves a Kubernetes image to Talos's default. Name the version that runs now.

    - name: talos-supports-etcd
      match: step.kind == "Talos" && step.goal == "Version" && node.role == "ControlPlane" && (step.to.major > 1 || step.to.minor >= 14)
      require: '!node.pinnedEtcd.matches("^v?([0-2]|3\\.[0-5])\\.")'
      messageExpression: >-
        "Talos " + string(step.to) + " needs etcd 3.6 or later, and the machine config pins " + node.pinnedEtcd +
        ". Raise cluster.etcd.image, one minor at a time, or remove it."

    - name: oldest-talos
      require: node.talos.major > 1 || node.talos.minor >= 8
      messageExpression: >-
        "The node runs Talos " + string(node.talos) + ". Before 1.8 an upgrade can erase a node's data, and talgate " +
        "has not been checked against those releases. Bring it to 1.8 with `talosctl upgrade --preserve`, or add a " +
        "waiver for builtin/oldest-talos, under which talgate asks Talos to preserve the data."

    # The last part makes a Talos version that is unknown Unknown.
    - name: runs-talos
      match: step.kind != "Talos"
      require: (!has(node.osImage) || node.osImage.startsWith("Talos")) && node.talos.major >= 0
      messageExpression: >-
        "The node runs " + node.osImage + ", not Talos. Leave it out with a nodeSelector or a Skip rule."

    - name: outage-approval
      match: step.reboots && node.role == "ControlPlane" && size(cluster.controlPlanes) < 3
      require: step.approved
      otherwise: Wait
      messageExpression: >-
        "With " + (size(cluster.controlPlanes) == 1 ? "one control plane" : "two control planes") +
        ", this reboot takes the Kubernetes API down. To accept that, annotate TalosUpgrade " + step.upgrade +
        " with `talgate.dev/approved: " + step.approval + "`."

    - name: etcd-quorum
      match: node.role == "ControlPlane" && step.kind != "Kubelet"
      require: vars.otherControlPlanes.all(n, n.etcd.healthy && !n.etcd.learner && size(n.etcd.alarms) == 0)
      otherwise: Wait
      message: Another etcd member is not a healthy voter. Mend it first; see `talosctl etcd status`.
      messageExpression: >-
        "etcd is " + vars.otherControlPlanes.filter(n, !n.etcd.healthy || n.etcd.learner || size(n.etcd.alarms) > 0)
        .map(n, (size(n.etcd.alarms) > 0 ? "raising " + n.etcd.alarms.join(", ") : n.etcd.learner ? "a learner" : "unhealthy")
                + " on " + n.name).join(" and ") +
        ", so this step could cost the quorum. Mend that first; see `talosctl etcd status`."

    - name: control-planes-ready
      match: node.role == "ControlPlane"
      require: vars.otherControlPlanes.all(n, n.ready && (!has(n.apiServerReady) || n.apiServerReady))
      otherwise: Wait
      message: Another control plane is not ready. Bring it back first.
      messageExpression: >-
        vars.otherControlPlanes.filter(n, !n.ready || (has(n.apiServerReady) && !n.apiServerReady))
        .map(n, n.name + (n.ready ? "'s API server" : "") + " is not ready").join(", and ") +
        ". Bring every other control plane back first."

    - name: node-ready
      require: node.ready
      otherwise: Wait
      message: The node is not ready. Bring it back, or leave it out with a nodeSelector or a Skip rule.

# A plan from a repository adds these warnings:
#   stale-facts: a file's facts are from after the rollout of the base.
#   not-enforced: no upgrade is tuppr's, which knows no policy.
#   machine-config-drift: talconfig.yaml or topf.yaml has the versions that the upgrades have.
