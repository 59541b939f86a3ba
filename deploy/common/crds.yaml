# Generated from charts/talgate by deploy/generate.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: kubernetesupgrades.talgate.dev
spec:
  group: talgate.dev
  names:
    categories:
    - talgate
    kind: KubernetesUpgrade
    listKind: KubernetesUpgradeList
    plural: kubernetesupgrades
    singular: kubernetesupgrade
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kubernetes.version
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.progress.nodes
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The Kubernetes version that some nodes should run.
        properties:
          spec:
            description: The Kubernetes version that some nodes should run.
            properties:
              controlPlaneOnly:
                description: Move only control-plane nodes, their kubelets included.
                type: boolean
              drain:
                description: How a node is drained.
                properties:
                  disableEviction:
                    description: Delete pods instead of evicting them, which passes
                      over PodDisruptionBudgets.
                    type: boolean
                  enabled:
                    description: 'Accepted from tuppr files, with no effect: talgate
                      drains unless policy.nodrain is set.'
                    type: boolean
                type: object
              healthChecks:
                description: Conditions that must hold before each step.
                items:
                  description: A condition on live objects.
                  properties:
                    apiVersion:
                      description: The objects' group and version, such as apps/v1.
                      type: string
                    description:
                      description: Shown while the check holds the upgrade.
                      type: string
                    expr:
                      description: CEL over `object` and `status` that every selected
                        object must satisfy.
                      type: string
                    kind:
                      description: The objects' kind.
                      type: string
                    labelSelector:
                      description: Only objects with these labels.
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                description: The label's name.
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: Required for In and NotIn, and empty
                                  otherwise.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have exactly these values.
                          type: object
                      type: object
                    name:
                      description: 'Default: every object of the kind.'
                      type: string
                    namespace:
                      description: 'Default: every namespace.'
                      type: string
                    timeout:
                      description: 'How long the check may hold the upgrade before
                        it is reported as stalled. Default: 10m.'
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - expr
                  type: object
                type: array
              hooks:
                description: Jobs that run before the first step and after the last.
                properties:
                  post:
                    description: Run in order once a pre hook was tried or a step
                      was started, even after a failure.
                    items:
                      description: A Job with one container, in the controller's namespace.
                      properties:
                        activeDeadlineSeconds:
                          description: 'How long the Job may run. Default: 600.'
                          format: int32
                          minimum: 0
                          type: integer
                        args:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        backoffLimit:
                          description: 'How often the Job is retried. Default: 0.'
                          format: int32
                          minimum: 0
                          type: integer
                        command:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        env:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        envFrom:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        image:
                          description: The container's image.
                          type: string
                        imagePullPolicy:
                          description: As in a container.
                          type: string
                        name:
                          description: Names the Job.
                          type: string
                        serviceAccountName:
                          description: As in a pod.
                          type: string
                        volumeMounts:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        volumes:
                          description: As in a pod.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      - image
                      type: object
                    type: array
                  pre:
                    description: Run in order before the first step. A failure stops
                      the run.
                    items:
                      description: A Job with one container, in the controller's namespace.
                      properties:
                        activeDeadlineSeconds:
                          description: 'How long the Job may run. Default: 600.'
                          format: int32
                          minimum: 0
                          type: integer
                        args:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        backoffLimit:
                          description: 'How often the Job is retried. Default: 0.'
                          format: int32
                          minimum: 0
                          type: integer
                        command:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        env:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        envFrom:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        image:
                          description: The container's image.
                          type: string
                        imagePullPolicy:
                          description: As in a container.
                          type: string
                        name:
                          description: Names the Job.
                          type: string
                        serviceAccountName:
                          description: As in a pod.
                          type: string
                        volumeMounts:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        volumes:
                          description: As in a pod.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      - image
                      type: object
                    type: array
                type: object
              kubelets:
                description: 'False: touch no kubelet. Default: true.'
                type: boolean
              kubernetes:
                description: The target.
                properties:
                  endpoint:
                    description: 'Accepted from tuppr files, with no effect: talgate
                      uses the API server that it runs against.'
                    type: string
                  imageRepository:
                    description: 'A mirror for the component images. Default: the
                      repositories that each node already uses.'
                    type: string
                  version:
                    description: A full version, such as v1.35.2.
                    type: string
                required:
                - version
                type: object
              maintenance:
                description: 'When steps may start. Default: at any time.'
                properties:
                  windows:
                    description: A step may start while any of these is open.
                    items:
                      properties:
                        duration:
                          description: How long it stays open, up to 168h.
                          type: string
                        start:
                          description: When it opens, as five-field cron. Day of month
                            and weekday must both match.
                          type: string
                        timezone:
                          description: 'An IANA zone. Default: UTC.'
                          type: string
                      required:
                      - start
                      - duration
                      type: object
                    type: array
                type: object
              nodeSelector:
                description: 'The nodes that this upgrade may move. Default: all.'
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label's name.
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: Required for In and NotIn, and empty otherwise.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
              parallelism:
                description: 'The most steps in flight at once. Default: 1, or what
                  the policies'' budgets allow.'
                format: int32
                minimum: 1
                type: integer
              policy:
                description: How a step is carried out.
                properties:
                  debug:
                    description: Accepted from tuppr files, with no effect.
                    type: boolean
                  drainTimeout:
                    description: 'How long one drain may take. Default: 30m.'
                    type: string
                  force:
                    description: Ask Talos to skip its own etcd checks. talgate's
                      built-in rules still apply.
                    type: boolean
                  nodrain:
                    description: Neither cordon nor drain.
                    type: boolean
                  placement:
                    description: Accepted from tuppr files, with no effect.
                    type: string
                  priorityClassName:
                    description: Accepted from tuppr files, with no effect.
                    type: string
                  rebootMode:
                    description: powercycle reboots through the firmware instead of
                      kexec.
                    enum:
                    - default
                    - powercycle
                    type: string
                  stage:
                    description: Install during the next boot.
                    type: boolean
                  timeout:
                    description: 'How long one step may take after its drain. Default:
                      30m.'
                    type: string
                  waitForVolumeDetach:
                    description: After the drain, wait until the node's CSI volumes
                      are detached.
                    type: boolean
                type: object
              silences:
                description: Alertmanager silences that are held while steps are in
                  flight.
                items:
                  properties:
                    matchers:
                      description: 'The alerts to silence: all must match.'
                      items:
                        properties:
                          matchType:
                            description: 'Default: =.'
                            enum:
                            - =
                            - '!='
                            - =~
                            - '!~'
                            type: string
                          name:
                            description: The alert's label.
                            type: string
                          value:
                            description: Its value, or a regular expression.
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    maxDuration:
                      description: 'The silence is not renewed for longer than this.
                        Default: 4h.'
                      type: string
                  required:
                  - matchers
                  type: object
                type: array
              suspend:
                description: Start no new step. One that has not installed or patched
                  yet is withdrawn; any other finishes.
                type: boolean
              talosctl:
                description: 'Accepted from tuppr files, with no effect: talgate does
                  not run talosctl.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - kubernetes
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw. Policies and catalogs have
              only `observedGeneration` and `conditions`.
            properties:
              conditions:
                description: Ready, Reconciling and Stalled, all with one reason and
                  message.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: What is going on, and the way out.
                      type: string
                    observedGeneration:
                      description: The generation that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: One word that alerts and scripts can rely on.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
              holds:
                description: The first of the rules that hold it.
                items:
                  properties:
                    effect:
                      description: Deny, Unknown, Wait or Skip.
                      type: string
                    message:
                      description: Why, and the way out.
                      type: string
                    nodeCount:
                      description: How many nodes it holds.
                      format: int32
                      minimum: 0
                      type: integer
                    nodes:
                      description: The first of the nodes that it holds.
                      items:
                        type: string
                      type: array
                    rule:
                      description: The rule's id.
                      type: string
                    seen:
                      description: The values that the rule read, for one of the nodes.
                      properties:
                        node:
                          description: The node's name.
                          type: string
                        values:
                          additionalProperties:
                            type: string
                          description: Each value, by the expression that reads it.
                          type: object
                      required:
                      - node
                      - values
                      type: object
                    since:
                      description: Since when it has held the upgrade.
                      format: date-time
                      type: string
                    source:
                      description: The object and field that state the rule.
                      type: string
                    until:
                      description: When it lets go, if that is known.
                      format: date-time
                      type: string
                  required:
                  - rule
                  - effect
                  - message
                  - source
                  - nodeCount
                  - since
                  type: object
                type: array
              inFlight:
                description: The first of its steps in flight.
                items:
                  properties:
                    doing:
                      description: What it is doing, or waiting for.
                      type: string
                    kind:
                      description: What moves.
                      enum:
                      - Talos
                      - ControlPlane
                      - Kubelet
                      type: string
                    node:
                      description: The node's name.
                      type: string
                    startedAt:
                      description: When it got its permit.
                      format: date-time
                      type: string
                    to:
                      description: The version after the step.
                      type: string
                  required:
                  - node
                  - kind
                  - to
                  - doing
                  - startedAt
                  type: object
                type: array
              observedGeneration:
                description: The generation that this describes; -1 until a controller
                  has seen the object.
                format: int64
                type: integer
              progress:
                description: How far the upgrade has come.
                properties:
                  atTarget:
                    description: How many of those have been seen at their target.
                    format: int32
                    minimum: 0
                    type: integer
                  nodes:
                    description: Both, as 3/5.
                    type: string
                  selected:
                    description: How many nodes it selects.
                    format: int32
                    minimum: 0
                    type: integer
                  stepsLeft:
                    description: Its steps in flight and to come. Left out while there
                      is no way to the target.
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - selected
                - atTarget
                - nodes
                type: object
              run:
                description: The name of the UpgradeRun that is open.
                type: string
              warnings:
                description: The first of the rules that warn, in the order of their
                  ids. They hold nothing.
                items:
                  properties:
                    message:
                      description: What it says. If that differs between nodes, one
                        of its messages.
                      type: string
                    nodeCount:
                      description: How many nodes it warns of; 0 if it is about a
                        document.
                      format: int32
                      minimum: 0
                      type: integer
                    nodes:
                      description: The first of the nodes that it warns of.
                      items:
                        type: string
                      type: array
                    rule:
                      description: The rule's id.
                      type: string
                    seen:
                      description: The values that the rule read, for one of the nodes.
                      properties:
                        node:
                          description: The node's name.
                          type: string
                        values:
                          additionalProperties:
                            type: string
                          description: Each value, by the expression that reads it.
                          type: object
                      required:
                      - node
                      - values
                      type: object
                    source:
                      description: The object and field that state the rule.
                      type: string
                  required:
                  - rule
                  - message
                  - source
                  - nodeCount
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: releasecatalogs.talgate.dev
spec:
  group: talgate.dev
  names:
    categories:
    - talgate
    kind: ReleaseCatalog
    listKind: ReleaseCatalogList
    plural: releasecatalogs
    singular: releasecatalog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Releases that upgrades pass through. It overrides the built-in
          catalog minor by minor.
        properties:
          spec:
            description: Releases that upgrades pass through. It overrides the built-in
              catalog minor by minor.
            properties:
              kubernetes:
                description: One entry for each Kubernetes minor.
                items:
                  properties:
                    latest:
                      description: The minor's latest patch, such as v1.33.7.
                      type: string
                  required:
                  - latest
                  type: object
                type: array
              talos:
                description: One entry for each Talos minor.
                items:
                  properties:
                    kubernetes:
                      description: The Kubernetes minors that it supports.
                      properties:
                        max:
                          description: The newest, such as "1.34".
                          type: string
                        min:
                          description: The oldest, such as "1.29".
                          type: string
                      required:
                      - min
                      - max
                      type: object
                    latest:
                      description: The minor's latest patch, such as v1.11.6.
                      type: string
                  required:
                  - latest
                  - kubernetes
                  type: object
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw. Policies and catalogs have
              only `observedGeneration` and `conditions`.
            properties:
              conditions:
                description: Ready, Reconciling and Stalled, all with one reason and
                  message.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: What is going on, and the way out.
                      type: string
                    observedGeneration:
                      description: The generation that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: One word that alerts and scripts can rely on.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
              observedGeneration:
                description: The generation that this describes; -1 until a controller
                  has seen the object.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: talosupgrades.talgate.dev
spec:
  group: talgate.dev
  names:
    categories:
    - talgate
    kind: TalosUpgrade
    listKind: TalosUpgradeList
    plural: talosupgrades
    singular: talosupgrade
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.talos.version
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.progress.nodes
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The Talos version that some nodes should run.
        properties:
          spec:
            description: The Talos version that some nodes should run.
            properties:
              drain:
                description: How a node is drained.
                properties:
                  disableEviction:
                    description: Delete pods instead of evicting them, which passes
                      over PodDisruptionBudgets.
                    type: boolean
                  enabled:
                    description: 'Accepted from tuppr files, with no effect: talgate
                      drains unless policy.nodrain is set.'
                    type: boolean
                type: object
              healthChecks:
                description: Conditions that must hold before each step.
                items:
                  description: A condition on live objects.
                  properties:
                    apiVersion:
                      description: The objects' group and version, such as apps/v1.
                      type: string
                    description:
                      description: Shown while the check holds the upgrade.
                      type: string
                    expr:
                      description: CEL over `object` and `status` that every selected
                        object must satisfy.
                      type: string
                    kind:
                      description: The objects' kind.
                      type: string
                    labelSelector:
                      description: Only objects with these labels.
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                description: The label's name.
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: Required for In and NotIn, and empty
                                  otherwise.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have exactly these values.
                          type: object
                      type: object
                    name:
                      description: 'Default: every object of the kind.'
                      type: string
                    namespace:
                      description: 'Default: every namespace.'
                      type: string
                    timeout:
                      description: 'How long the check may hold the upgrade before
                        it is reported as stalled. Default: 10m.'
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - expr
                  type: object
                type: array
              hooks:
                description: Jobs that run before the first step and after the last.
                properties:
                  post:
                    description: Run in order once a pre hook was tried or a step
                      was started, even after a failure.
                    items:
                      description: A Job with one container, in the controller's namespace.
                      properties:
                        activeDeadlineSeconds:
                          description: 'How long the Job may run. Default: 600.'
                          format: int32
                          minimum: 0
                          type: integer
                        args:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        backoffLimit:
                          description: 'How often the Job is retried. Default: 0.'
                          format: int32
                          minimum: 0
                          type: integer
                        command:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        env:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        envFrom:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        image:
                          description: The container's image.
                          type: string
                        imagePullPolicy:
                          description: As in a container.
                          type: string
                        name:
                          description: Names the Job.
                          type: string
                        serviceAccountName:
                          description: As in a pod.
                          type: string
                        volumeMounts:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        volumes:
                          description: As in a pod.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      - image
                      type: object
                    type: array
                  pre:
                    description: Run in order before the first step. A failure stops
                      the run.
                    items:
                      description: A Job with one container, in the controller's namespace.
                      properties:
                        activeDeadlineSeconds:
                          description: 'How long the Job may run. Default: 600.'
                          format: int32
                          minimum: 0
                          type: integer
                        args:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        backoffLimit:
                          description: 'How often the Job is retried. Default: 0.'
                          format: int32
                          minimum: 0
                          type: integer
                        command:
                          description: As in a container.
                          items:
                            type: string
                          type: array
                        env:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        envFrom:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        image:
                          description: The container's image.
                          type: string
                        imagePullPolicy:
                          description: As in a container.
                          type: string
                        name:
                          description: Names the Job.
                          type: string
                        serviceAccountName:
                          description: As in a pod.
                          type: string
                        volumeMounts:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        volumes:
                          description: As in a pod.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      - image
                      type: object
                    type: array
                type: object
              maintenance:
                description: 'When steps may start. Default: at any time.'
                properties:
                  windows:
                    description: A step may start while any of these is open.
                    items:
                      properties:
                        duration:
                          description: How long it stays open, up to 168h.
                          type: string
                        start:
                          description: When it opens, as five-field cron. Day of month
                            and weekday must both match.
                          type: string
                        timezone:
                          description: 'An IANA zone. Default: UTC.'
                          type: string
                      required:
                      - start
                      - duration
                      type: object
                    type: array
                type: object
              nodeSelector:
                description: 'The nodes that this upgrade may move. Default: all.'
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label's name.
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: Required for In and NotIn, and empty otherwise.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
              parallelism:
                description: 'The most steps in flight at once. Default: 1, or what
                  the policies'' budgets allow.'
                format: int32
                minimum: 1
                type: integer
              policy:
                description: How a step is carried out.
                properties:
                  debug:
                    description: Accepted from tuppr files, with no effect.
                    type: boolean
                  drainTimeout:
                    description: 'How long one drain may take. Default: 30m.'
                    type: string
                  force:
                    description: Ask Talos to skip its own etcd checks. talgate's
                      built-in rules still apply.
                    type: boolean
                  nodrain:
                    description: Neither cordon nor drain.
                    type: boolean
                  placement:
                    description: Accepted from tuppr files, with no effect.
                    type: string
                  priorityClassName:
                    description: Accepted from tuppr files, with no effect.
                    type: string
                  rebootMode:
                    description: powercycle reboots through the firmware instead of
                      kexec.
                    enum:
                    - default
                    - powercycle
                    type: string
                  stage:
                    description: Install during the next boot.
                    type: boolean
                  timeout:
                    description: 'How long one step may take after its drain. Default:
                      30m.'
                    type: string
                  waitForVolumeDetach:
                    description: After the drain, wait until the node's CSI volumes
                      are detached.
                    type: boolean
                type: object
              silences:
                description: Alertmanager silences that are held while steps are in
                  flight.
                items:
                  properties:
                    matchers:
                      description: 'The alerts to silence: all must match.'
                      items:
                        properties:
                          matchType:
                            description: 'Default: =.'
                            enum:
                            - =
                            - '!='
                            - =~
                            - '!~'
                            type: string
                          name:
                            description: The alert's label.
                            type: string
                          value:
                            description: Its value, or a regular expression.
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    maxDuration:
                      description: 'The silence is not renewed for longer than this.
                        Default: 4h.'
                      type: string
                  required:
                  - matchers
                  type: object
                type: array
              suspend:
                description: Start no new step. One that has not installed or patched
                  yet is withdrawn; any other finishes.
                type: boolean
              talos:
                description: The target.
                properties:
                  prePull:
                    description: 'Pull the installer image before the node is cordoned.
                      Default: true.'
                    type: boolean
                  version:
                    description: A full version, such as v1.12.6.
                    type: string
                required:
                - version
                type: object
              talosctl:
                description: 'Accepted from tuppr files, with no effect: talgate does
                  not run talosctl.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - talos
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw. Policies and catalogs have
              only `observedGeneration` and `conditions`.
            properties:
              conditions:
                description: Ready, Reconciling and Stalled, all with one reason and
                  message.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: What is going on, and the way out.
                      type: string
                    observedGeneration:
                      description: The generation that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: One word that alerts and scripts can rely on.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
              holds:
                description: The first of the rules that hold it.
                items:
                  properties:
                    effect:
                      description: Deny, Unknown, Wait or Skip.
                      type: string
                    message:
                      description: Why, and the way out.
                      type: string
                    nodeCount:
                      description: How many nodes it holds.
                      format: int32
                      minimum: 0
                      type: integer
                    nodes:
                      description: The first of the nodes that it holds.
                      items:
                        type: string
                      type: array
                    rule:
                      description: The rule's id.
                      type: string
                    seen:
                      description: The values that the rule read, for one of the nodes.
                      properties:
                        node:
                          description: The node's name.
                          type: string
                        values:
                          additionalProperties:
                            type: string
                          description: Each value, by the expression that reads it.
                          type: object
                      required:
                      - node
                      - values
                      type: object
                    since:
                      description: Since when it has held the upgrade.
                      format: date-time
                      type: string
                    source:
                      description: The object and field that state the rule.
                      type: string
                    until:
                      description: When it lets go, if that is known.
                      format: date-time
                      type: string
                  required:
                  - rule
                  - effect
                  - message
                  - source
                  - nodeCount
                  - since
                  type: object
                type: array
              inFlight:
                description: The first of its steps in flight.
                items:
                  properties:
                    doing:
                      description: What it is doing, or waiting for.
                      type: string
                    kind:
                      description: What moves.
                      enum:
                      - Talos
                      - ControlPlane
                      - Kubelet
                      type: string
                    node:
                      description: The node's name.
                      type: string
                    startedAt:
                      description: When it got its permit.
                      format: date-time
                      type: string
                    to:
                      description: The version after the step.
                      type: string
                  required:
                  - node
                  - kind
                  - to
                  - doing
                  - startedAt
                  type: object
                type: array
              observedGeneration:
                description: The generation that this describes; -1 until a controller
                  has seen the object.
                format: int64
                type: integer
              progress:
                description: How far the upgrade has come.
                properties:
                  atTarget:
                    description: How many of those have been seen at their target.
                    format: int32
                    minimum: 0
                    type: integer
                  nodes:
                    description: Both, as 3/5.
                    type: string
                  selected:
                    description: How many nodes it selects.
                    format: int32
                    minimum: 0
                    type: integer
                  stepsLeft:
                    description: Its steps in flight and to come. Left out while there
                      is no way to the target.
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - selected
                - atTarget
                - nodes
                type: object
              run:
                description: The name of the UpgradeRun that is open.
                type: string
              warnings:
                description: The first of the rules that warn, in the order of their
                  ids. They hold nothing.
                items:
                  properties:
                    message:
                      description: What it says. If that differs between nodes, one
                        of its messages.
                      type: string
                    nodeCount:
                      description: How many nodes it warns of; 0 if it is about a
                        document.
                      format: int32
                      minimum: 0
                      type: integer
                    nodes:
                      description: The first of the nodes that it warns of.
                      items:
                        type: string
                      type: array
                    rule:
                      description: The rule's id.
                      type: string
                    seen:
                      description: The values that the rule read, for one of the nodes.
                      properties:
                        node:
                          description: The node's name.
                          type: string
                        values:
                          additionalProperties:
                            type: string
                          description: Each value, by the expression that reads it.
                          type: object
                      required:
                      - node
                      - values
                      type: object
                    source:
                      description: The object and field that state the rule.
                      type: string
                  required:
                  - rule
                  - message
                  - source
                  - nodeCount
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: upgradepolicies.talgate.dev
spec:
  group: talgate.dev
  names:
    categories:
    - talgate
    kind: UpgradePolicy
    listKind: UpgradePolicyList
    plural: upgradepolicies
    singular: upgradepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What may be upgraded, when, and in which order. All policies
          apply together.
        properties:
          spec:
            description: What may be upgraded, when, and in which order. All policies
              apply together.
            properties:
              budgets:
                description: How many nodes may be unavailable at once.
                items:
                  properties:
                    cooldown:
                      description: How long a node stays unavailable to this budget
                        after its step.
                      type: string
                    groupBy:
                      description: 'CEL: nodes with equal values form a group, and
                        the limit holds in each group.'
                      type: string
                    match:
                      description: 'CEL: the nodes that it counts. Default: all.'
                      type: string
                    maxUnavailable:
                      description: A count, or a percentage of the group that is rounded
                        down and at least 1.
                      x-kubernetes-int-or-string: true
                    name:
                      description: Unique in this policy. The id is <policy>/<name>.
                      type: string
                    oneGroupAtATime:
                      description: Hold a step while another group has an unavailable
                        node.
                      type: boolean
                  required:
                  - name
                  - maxUnavailable
                  type: object
                type: array
              estimates:
                description: How long steps take. The longest that any policy states
                  is used.
                properties:
                  controlPlane:
                    description: 'Default: 3m.'
                    type: string
                  kubelet:
                    description: 'Default: 2m.'
                    type: string
                  talos:
                    description: 'Default: 10m.'
                    type: string
                type: object
              freezes:
                description: Periods that no step overlaps.
                items:
                  properties:
                    from:
                      description: When it begins, in RFC 3339.
                      type: string
                    match:
                      description: 'CEL: the steps that are frozen. Default: all.'
                      type: string
                    name:
                      description: Unique in this policy. The id is <policy>/<name>.
                      type: string
                    until:
                      description: When it ends, in RFC 3339.
                      type: string
                  required:
                  - name
                  - from
                  - until
                  type: object
                type: array
              mode:
                description: 'Audit: rules only warn, and nothing else in the policy
                  has an effect.'
                enum:
                - Enforce
                - Audit
                type: string
              order:
                description: The order of nodes inside a stage.
                items:
                  properties:
                    by:
                      description: CEL that gives a string, number, bool, version,
                        time or duration.
                      type: string
                    descending:
                      description: Highest first.
                      type: boolean
                  required:
                  - by
                  type: object
                type: array
              resources:
                description: Live objects, read as the list resources.<as>.
                items:
                  properties:
                    apiVersion:
                      description: The objects' group and version, such as apps/v1.
                      type: string
                    as:
                      description: A CEL identifier.
                      type: string
                    kind:
                      description: The objects' kind.
                      type: string
                    labelSelector:
                      description: Only objects with these labels.
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                description: The label's name.
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: Required for In and NotIn, and empty
                                  otherwise.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have exactly these values.
                          type: object
                      type: object
                    name:
                      description: 'Default: every object of the kind.'
                      type: string
                    namespace:
                      description: 'Default: every namespace.'
                      type: string
                  required:
                  - as
                  - apiVersion
                  - kind
                  type: object
                type: array
              rules:
                description: Conditions on each step.
                items:
                  properties:
                    match:
                      description: 'CEL: the steps that the rule is about. Default:
                        all.'
                      type: string
                    message:
                      description: What to tell people when the rule fails.
                      type: string
                    messageExpression:
                      description: CEL that gives the message.
                      type: string
                    name:
                      description: Unique in this policy. The id is <policy>/<name>.
                      type: string
                    otherwise:
                      description: 'What happens to a step that fails the rule. Default:
                        Deny.'
                      enum:
                      - Deny
                      - Wait
                      - Skip
                      - Warn
                      type: string
                    require:
                      description: CEL that must be true of each of those steps.
                      type: string
                  required:
                  - name
                  - require
                  type: object
                type: array
              stages:
                description: Groups of nodes that go one after another. The other
                  control planes follow, then the other workers.
                items:
                  properties:
                    match:
                      description: 'CEL: its nodes. A node belongs to the first stage
                        that matches it. Default: all.'
                      type: string
                    name:
                      description: Unique in this policy. The id is <policy>/<name>.
                      type: string
                    soak:
                      description: How long its nodes must stay ready before anything
                        else starts.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              variables:
                description: Named expressions, read as vars.<name>. Each may read
                  those before it.
                items:
                  properties:
                    expression:
                      description: CEL.
                      type: string
                    name:
                      description: A CEL identifier.
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                type: array
              waivable:
                description: 'False: other policies'' waivers do not reach this one.
                  Default: true.'
                type: boolean
              waivers:
                description: Exceptions to rules, health checks, windows, freezes
                  and soaks.
                items:
                  properties:
                    reason:
                      description: Why, for reviewers and the audit record.
                      type: string
                    rule:
                      description: The id to lift, such as production/weekend.
                      type: string
                    until:
                      description: Only for steps that start before this time, in
                        RFC 3339.
                      type: string
                    version:
                      description: Only for steps toward this target.
                      type: string
                  required:
                  - rule
                  - reason
                  type: object
                type: array
              windows:
                description: When steps may run. Those that match a step are joined,
                  and the step must fit in them.
                items:
                  properties:
                    duration:
                      description: How long it stays open, such as 4h.
                      type: string
                    match:
                      description: 'CEL: the steps that need this window. Default:
                        all.'
                      type: string
                    name:
                      description: Unique in this policy. The id is <policy>/<name>.
                      type: string
                    start:
                      description: When it opens, as five-field cron. Day of month
                        and weekday must both match.
                      type: string
                    timezone:
                      description: 'An IANA zone. Default: UTC.'
                      type: string
                  required:
                  - name
                  - start
                  - duration
                  type: object
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw. Policies and catalogs have
              only `observedGeneration` and `conditions`.
            properties:
              conditions:
                description: Ready, Reconciling and Stalled, all with one reason and
                  message.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: What is going on, and the way out.
                      type: string
                    observedGeneration:
                      description: The generation that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: One word that alerts and scripts can rely on.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
              observedGeneration:
                description: The generation that this describes; -1 until a controller
                  has seen the object.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: upgraderuns.talgate.dev
spec:
  group: talgate.dev
  names:
    categories:
    - talgate
    kind: UpgradeRun
    listKind: UpgradeRunList
    plural: upgraderuns
    singular: upgraderun
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.phase
      name: Phase
      type: string
    - jsonPath: .spec.done
      name: Done
      type: integer
    - jsonPath: .spec.plan
      name: Plan
      type: string
    - jsonPath: .spec.endedAt
      name: Ended
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The journal and audit record of one run. Only the controller
          writes it.
        properties:
          spec:
            description: The journal and audit record of one run. Only the controller
              writes it.
            properties:
              backoffs:
                description: Nodes whose step has been withdrawn more often than that.
                items:
                  properties:
                    node:
                      description: The node's name.
                      type: string
                    rule:
                      description: The id of the rule that last withdrew it.
                      type: string
                    until:
                      description: When it may be tried again.
                      format: date-time
                      type: string
                    withdrawals:
                      description: How many times in a row its step has been withdrawn.
                      format: int32
                      minimum: 0
                      type: integer
                  required:
                  - node
                  - withdrawals
                  - rule
                  - until
                  type: object
                type: array
              done:
                description: How many steps are done.
                format: int32
                minimum: 0
                type: integer
              endedAt:
                description: When nothing was left to do.
                format: date-time
                type: string
              etcdLeader:
                description: etcd's leader when the run began. It goes last in every
                  pass, as the plan showed, whoever leads by then.
                type: string
              failed:
                description: Steps that stop the run until a person retries.
                items:
                  properties:
                    entry:
                      description: The step, as far as it came. Its progress says
                        what went wrong.
                      properties:
                        approved:
                          description: Whether a person approved the target.
                          type: boolean
                        cooldowns:
                          additionalProperties:
                            description: A duration, such as 1h30m.
                            type: string
                          description: The budgets that go on counting the node after
                            the step, and for how long.
                          type: object
                        drains:
                          description: Whether the node is drained first.
                          type: boolean
                        image:
                          description: The installer image of a Talos step.
                          type: string
                        movesFollowers:
                          description: Whether it goes on to move the controller managers,
                            the schedulers and kube-proxy.
                          type: boolean
                        procedure:
                          description: Its key in `procedures`.
                          type: string
                        progress:
                          description: What has been done to the node, and what is
                            about to be.
                          properties:
                            bootId:
                              description: The node's boot id before the install.
                              type: string
                            call:
                              description: What is known of the call that installs
                                or patches.
                              enum:
                              - NotMade
                              - Intended
                              - Confirmed
                              type: string
                            cordoned:
                              description: Whether talgate cordoned the node.
                              type: boolean
                            failure:
                              description: Why the step failed.
                              properties:
                                message:
                                  description: What went wrong, and the way out.
                                  type: string
                                reason:
                                  description: A stable name for what went wrong.
                                  enum:
                                  - NodeGone
                                  - UnexpectedVersion
                                  - StageUnsupported
                                  - PullFailed
                                  - DrainTimedOut
                                  - VolumesAttached
                                  - UpgradeRefused
                                  - InstallFailed
                                  - QuorumAtRisk
                                  - RolledBack
                                  - InstallUnconfirmed
                                  - ConfigPending
                                  - ConfigUnpatchable
                                  - ConfigRefused
                                  - ComponentUnhealthy
                                  - ManifestsFailed
                                  - TimedOut
                                  - WithdrawnTwice
                                  type: string
                                unbooted:
                                  description: The node may hold an install that it
                                    has not booted. Any reboot would start it.
                                  type: boolean
                              required:
                              - reason
                              - message
                              type: object
                            phase:
                              description: What the step is doing.
                              enum:
                              - Pulling
                              - Draining
                              - Checking
                              - Installing
                              - Installed
                              - Rebooting
                              - Patching
                              - Verifying
                              - MovingFollowers
                              - SyncingManifests
                              type: string
                            spentSeconds:
                              description: The time used of the present timeout. Time
                                without the API server or the Lease does not count.
                              format: int32
                              minimum: 0
                              type: integer
                            waitingFor:
                              description: What it waits for, for people to read.
                              type: string
                          required:
                          - phase
                          type: object
                        soak:
                          description: How long its stage soaked when it got its permit.
                          type: string
                        step:
                          description: The step.
                          properties:
                            apiServer:
                              description: The version of a control plane's API server,
                                which is silent while this step moves something else.
                              type: string
                            followersOnly:
                              description: The API server was already at `to`, and
                                `from` is the followers' version.
                              type: boolean
                            from:
                              description: The version before the step.
                              type: string
                            kind:
                              description: What moves.
                              enum:
                              - Talos
                              - ControlPlane
                              - Kubelet
                              type: string
                            node:
                              description: The node's name.
                              type: string
                            stage:
                              description: The id of the node's stage, unless that
                                is one of the two built-in ones.
                              type: string
                            startedAt:
                              description: When the step got its permit.
                              format: date-time
                              type: string
                            to:
                              description: The version after it.
                              type: string
                            upgrade:
                              description: The upgrade's name.
                              type: string
                          required:
                          - node
                          - kind
                          - from
                          - to
                          - upgrade
                          - startedAt
                          type: object
                        target:
                          description: The version that the node is to end at.
                          type: string
                      required:
                      - step
                      - target
                      - procedure
                      type: object
                    staleResets:
                      description: Hashes of the reset annotations that were already
                        there. Any other is a retry.
                      items:
                        type: string
                      type: array
                  required:
                  - entry
                  type: object
                type: array
              hooks:
                description: The hooks that have run, and those that are owed.
                properties:
                  ended:
                    description: The latest hooks that ended, oldest first.
                    items:
                      properties:
                        endedAt:
                          description: When it ended.
                          format: date-time
                          type: string
                        failure:
                          description: Why it failed, if it did.
                          type: string
                        job:
                          description: Its Job's name.
                          type: string
                        name:
                          description: The hook's name.
                          type: string
                        stage:
                          description: Before an upgrade's steps, or after them.
                          enum:
                          - Pre
                          - Post
                          type: string
                        upgrade:
                          description: The upgrade, as Kind/name.
                          type: string
                      required:
                      - upgrade
                      - stage
                      - name
                      - job
                      - endedAt
                      type: object
                    type: array
                  failed:
                    description: A pre hook that stops the run until a person retries.
                    properties:
                      message:
                        description: What went wrong, and the way out.
                        type: string
                      staleResets:
                        description: Hashes of the reset annotations that were already
                          there. Any other is a retry.
                        items:
                          type: string
                        type: array
                      upgrade:
                        description: The upgrade, as Kind/name.
                        type: string
                    required:
                    - upgrade
                    - message
                    type: object
                  job:
                    description: The hook that is running. No step starts meanwhile.
                    properties:
                      created:
                        description: The Job has been seen, so it is never made again.
                        type: boolean
                      hook:
                        description: What it runs.
                        properties:
                          activeDeadlineSeconds:
                            description: 'How long the Job may run. Default: 600.'
                            format: int32
                            minimum: 0
                            type: integer
                          args:
                            description: As in a container.
                            items:
                              type: string
                            type: array
                          backoffLimit:
                            description: 'How often the Job is retried. Default: 0.'
                            format: int32
                            minimum: 0
                            type: integer
                          command:
                            description: As in a container.
                            items:
                              type: string
                            type: array
                          env:
                            description: As in a container.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          envFrom:
                            description: As in a container.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          image:
                            description: The container's image.
                            type: string
                          imagePullPolicy:
                            description: As in a container.
                            type: string
                          name:
                            description: Names the Job.
                            type: string
                          serviceAccountName:
                            description: As in a pod.
                            type: string
                          volumeMounts:
                            description: As in a container.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          volumes:
                            description: As in a pod.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        required:
                        - name
                        - image
                        type: object
                      name:
                        description: The Job's name, in the controller's namespace.
                        type: string
                      stage:
                        description: Before an upgrade's steps, or after them.
                        enum:
                        - Pre
                        - Post
                        type: string
                      upgrade:
                        description: The upgrade, as Kind/name.
                        type: string
                    required:
                    - name
                    - upgrade
                    - stage
                    - hook
                    type: object
                  rounds:
                    description: The upgrades whose hooks have begun and not ended.
                    items:
                      description: An upgrade's hooks are copied here, so that its
                        post hooks outlive it.
                      properties:
                        post:
                          description: The post hooks that are yet to start.
                          items:
                            description: A Job with one container, in the controller's
                              namespace.
                            properties:
                              activeDeadlineSeconds:
                                description: 'How long the Job may run. Default: 600.'
                                format: int32
                                minimum: 0
                                type: integer
                              args:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              backoffLimit:
                                description: 'How often the Job is retried. Default:
                                  0.'
                                format: int32
                                minimum: 0
                                type: integer
                              command:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              env:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              envFrom:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              image:
                                description: The container's image.
                                type: string
                              imagePullPolicy:
                                description: As in a container.
                                type: string
                              name:
                                description: Names the Job.
                                type: string
                              serviceAccountName:
                                description: As in a pod.
                                type: string
                              volumeMounts:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              volumes:
                                description: As in a pod.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            required:
                            - name
                            - image
                            type: object
                          type: array
                        pre:
                          description: The pre hooks that are yet to start.
                          items:
                            description: A Job with one container, in the controller's
                              namespace.
                            properties:
                              activeDeadlineSeconds:
                                description: 'How long the Job may run. Default: 600.'
                                format: int32
                                minimum: 0
                                type: integer
                              args:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              backoffLimit:
                                description: 'How often the Job is retried. Default:
                                  0.'
                                format: int32
                                minimum: 0
                                type: integer
                              command:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              env:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              envFrom:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              image:
                                description: The container's image.
                                type: string
                              imagePullPolicy:
                                description: As in a container.
                                type: string
                              name:
                                description: Names the Job.
                                type: string
                              serviceAccountName:
                                description: As in a pod.
                                type: string
                              volumeMounts:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              volumes:
                                description: As in a pod.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            required:
                            - name
                            - image
                            type: object
                          type: array
                        stage:
                          description: Pre until the post hooks are due.
                          enum:
                          - Pre
                          - Post
                          type: string
                        upgrade:
                          description: The upgrade, as Kind/name.
                          type: string
                      required:
                      - upgrade
                      - stage
                      type: object
                    type: array
                  started:
                    description: How many hooks have started. It numbers their Jobs.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              inFlight:
                description: Steps that have started and not ended. Each keeps its
                  slot.
                items:
                  description: A permit, and how far its step has come.
                  properties:
                    approved:
                      description: Whether a person approved the target.
                      type: boolean
                    cooldowns:
                      additionalProperties:
                        description: A duration, such as 1h30m.
                        type: string
                      description: The budgets that go on counting the node after
                        the step, and for how long.
                      type: object
                    drains:
                      description: Whether the node is drained first.
                      type: boolean
                    image:
                      description: The installer image of a Talos step.
                      type: string
                    movesFollowers:
                      description: Whether it goes on to move the controller managers,
                        the schedulers and kube-proxy.
                      type: boolean
                    procedure:
                      description: Its key in `procedures`.
                      type: string
                    progress:
                      description: What has been done to the node, and what is about
                        to be.
                      properties:
                        bootId:
                          description: The node's boot id before the install.
                          type: string
                        call:
                          description: What is known of the call that installs or
                            patches.
                          enum:
                          - NotMade
                          - Intended
                          - Confirmed
                          type: string
                        cordoned:
                          description: Whether talgate cordoned the node.
                          type: boolean
                        failure:
                          description: Why the step failed.
                          properties:
                            message:
                              description: What went wrong, and the way out.
                              type: string
                            reason:
                              description: A stable name for what went wrong.
                              enum:
                              - NodeGone
                              - UnexpectedVersion
                              - StageUnsupported
                              - PullFailed
                              - DrainTimedOut
                              - VolumesAttached
                              - UpgradeRefused
                              - InstallFailed
                              - QuorumAtRisk
                              - RolledBack
                              - InstallUnconfirmed
                              - ConfigPending
                              - ConfigUnpatchable
                              - ConfigRefused
                              - ComponentUnhealthy
                              - ManifestsFailed
                              - TimedOut
                              - WithdrawnTwice
                              type: string
                            unbooted:
                              description: The node may hold an install that it has
                                not booted. Any reboot would start it.
                              type: boolean
                          required:
                          - reason
                          - message
                          type: object
                        phase:
                          description: What the step is doing.
                          enum:
                          - Pulling
                          - Draining
                          - Checking
                          - Installing
                          - Installed
                          - Rebooting
                          - Patching
                          - Verifying
                          - MovingFollowers
                          - SyncingManifests
                          type: string
                        spentSeconds:
                          description: The time used of the present timeout. Time
                            without the API server or the Lease does not count.
                          format: int32
                          minimum: 0
                          type: integer
                        waitingFor:
                          description: What it waits for, for people to read.
                          type: string
                      required:
                      - phase
                      type: object
                    soak:
                      description: How long its stage soaked when it got its permit.
                      type: string
                    step:
                      description: The step.
                      properties:
                        apiServer:
                          description: The version of a control plane's API server,
                            which is silent while this step moves something else.
                          type: string
                        followersOnly:
                          description: The API server was already at `to`, and `from`
                            is the followers' version.
                          type: boolean
                        from:
                          description: The version before the step.
                          type: string
                        kind:
                          description: What moves.
                          enum:
                          - Talos
                          - ControlPlane
                          - Kubelet
                          type: string
                        node:
                          description: The node's name.
                          type: string
                        stage:
                          description: The id of the node's stage, unless that is
                            one of the two built-in ones.
                          type: string
                        startedAt:
                          description: When the step got its permit.
                          format: date-time
                          type: string
                        to:
                          description: The version after it.
                          type: string
                        upgrade:
                          description: The upgrade's name.
                          type: string
                      required:
                      - node
                      - kind
                      - from
                      - to
                      - upgrade
                      - startedAt
                      type: object
                    target:
                      description: The version that the node is to end at.
                      type: string
                  required:
                  - step
                  - target
                  - procedure
                  type: object
                type: array
              number:
                description: Counts the runs of this cluster from 1. The highest is
                  the journal.
                format: int32
                minimum: 0
                type: integer
              passes:
                description: The latest passes, oldest first.
                items:
                  properties:
                    approvals:
                      description: The approvals that its steps had, as Kind/name=version.
                      items:
                        type: string
                      type: array
                    done:
                      description: How many of its steps are done.
                      format: int32
                      minimum: 0
                      type: integer
                    pass:
                      description: What it moves, and where to.
                      properties:
                        from:
                          description: Only kubelets of this minor move.
                          type: string
                        inputs:
                          description: A hash of the targets, selectors, policies
                            and catalog that chose the pass. Others choose anew.
                          type: string
                        kind:
                          description: What it moves.
                          enum:
                          - Talos
                          - ControlPlane
                          - Kubelet
                          type: string
                        laterMinorOnly:
                          description: Only kubelets whose minor would rise move.
                          type: boolean
                        to:
                          description: The highest version that it moves a node to.
                          type: string
                      required:
                      - kind
                      - to
                      - inputs
                      type: object
                    plan:
                      description: The id of the plan at its first step.
                      type: string
                    policies:
                      description: A hash of the policies that allowed it.
                      type: string
                    startedAt:
                      description: When its first step got its permit.
                      format: date-time
                      type: string
                    waivers:
                      additionalProperties:
                        type: string
                      description: The ids that waivers lifted for its steps, with
                        their reasons.
                      type: object
                  required:
                  - pass
                  - plan
                  - policies
                  - startedAt
                  type: object
                type: array
              phase:
                description: 'Failed waits for a retry. Abandoned: the targets went
                  away, or came back to where the nodes were.'
                enum:
                - Running
                - Failed
                - Succeeded
                - Abandoned
                type: string
              plan:
                description: The id of the plan with which the run began, as `talgate
                  plan` prints it.
                type: string
              procedures:
                additionalProperties:
                  description: An upgrade's settings, with their defaults filled in.
                  properties:
                    disableEviction:
                      description: drain.disableEviction.
                      type: boolean
                    drain:
                      description: The opposite of policy.nodrain.
                      type: boolean
                    drainTimeout:
                      description: policy.drainTimeout.
                      type: string
                    force:
                      description: policy.force.
                      type: boolean
                    hooks:
                      description: hooks.
                      properties:
                        post:
                          description: Run in order once a pre hook was tried or a
                            step was started, even after a failure.
                          items:
                            description: A Job with one container, in the controller's
                              namespace.
                            properties:
                              activeDeadlineSeconds:
                                description: 'How long the Job may run. Default: 600.'
                                format: int32
                                minimum: 0
                                type: integer
                              args:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              backoffLimit:
                                description: 'How often the Job is retried. Default:
                                  0.'
                                format: int32
                                minimum: 0
                                type: integer
                              command:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              env:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              envFrom:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              image:
                                description: The container's image.
                                type: string
                              imagePullPolicy:
                                description: As in a container.
                                type: string
                              name:
                                description: Names the Job.
                                type: string
                              serviceAccountName:
                                description: As in a pod.
                                type: string
                              volumeMounts:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              volumes:
                                description: As in a pod.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            required:
                            - name
                            - image
                            type: object
                          type: array
                        pre:
                          description: Run in order before the first step. A failure
                            stops the run.
                          items:
                            description: A Job with one container, in the controller's
                              namespace.
                            properties:
                              activeDeadlineSeconds:
                                description: 'How long the Job may run. Default: 600.'
                                format: int32
                                minimum: 0
                                type: integer
                              args:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              backoffLimit:
                                description: 'How often the Job is retried. Default:
                                  0.'
                                format: int32
                                minimum: 0
                                type: integer
                              command:
                                description: As in a container.
                                items:
                                  type: string
                                type: array
                              env:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              envFrom:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              image:
                                description: The container's image.
                                type: string
                              imagePullPolicy:
                                description: As in a container.
                                type: string
                              name:
                                description: Names the Job.
                                type: string
                              serviceAccountName:
                                description: As in a pod.
                                type: string
                              volumeMounts:
                                description: As in a container.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              volumes:
                                description: As in a pod.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            required:
                            - name
                            - image
                            type: object
                          type: array
                      type: object
                    imageRepository:
                      description: kubernetes.imageRepository.
                      type: string
                    prePull:
                      description: talos.prePull.
                      type: boolean
                    rebootMode:
                      description: policy.rebootMode.
                      enum:
                      - default
                      - powercycle
                      type: string
                    silences:
                      description: silences.
                      items:
                        properties:
                          matchers:
                            description: 'The alerts to silence: all must match.'
                            items:
                              properties:
                                matchType:
                                  description: 'Default: =.'
                                  enum:
                                  - =
                                  - '!='
                                  - =~
                                  - '!~'
                                  type: string
                                name:
                                  description: The alert's label.
                                  type: string
                                value:
                                  description: Its value, or a regular expression.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          maxDuration:
                            description: The silence is not renewed for longer than
                              this.
                            type: string
                        required:
                        - matchers
                        - maxDuration
                        type: object
                      type: array
                    stage:
                      description: policy.stage.
                      type: boolean
                    timeout:
                      description: policy.timeout.
                      type: string
                    waitForVolumeDetach:
                      description: policy.waitForVolumeDetach.
                      type: boolean
                  required:
                  - prePull
                  - force
                  - drain
                  - disableEviction
                  - waitForVolumeDetach
                  - rebootMode
                  - stage
                  - timeout
                  - drainTimeout
                  type: object
                description: How steps are carried out, by hash. They are kept here
                  so that a step can outlive its upgrade.
                type: object
              rests:
                description: Stages whose nodes have taken a step, and nodes that
                  are cooling down.
                items:
                  description: A time through which some nodes must stay ready.
                  properties:
                    duration:
                      description: How long it lasts, by the policy as the controller
                        last saw it.
                      type: string
                    id:
                      description: The id of the stage, or of the budget.
                      type: string
                    members:
                      description: The nodes of a stage's soak, as short hashes of
                        their names.
                      items:
                        type: string
                      type: array
                    node:
                      description: The node of a budget's cooldown.
                      type: string
                    of:
                      description: What a stage's soak is of. Left out, it may be
                        anything.
                      properties:
                        kind:
                          description: What the stage's steps moved.
                          enum:
                          - Talos
                          - ControlPlane
                          - Kubelet
                          type: string
                        target:
                          description: The target that they were on the way to.
                          type: string
                        version:
                          description: The version that they moved it to.
                          type: string
                      required:
                      - kind
                      - version
                      - target
                      type: object
                    since:
                      description: When it last started.
                      format: date-time
                      type: string
                    state:
                      description: 'Interrupted: one of its nodes is not ready, and
                        it starts over when that is.'
                      enum:
                      - Counting
                      - Interrupted
                      - Over
                      type: string
                  required:
                  - id
                  - duration
                  - since
                  - state
                  type: object
                type: array
              silences:
                description: The Alertmanager silences that are held, or were.
                items:
                  properties:
                    failure:
                      description: Why it could not be held, the first time that happened.
                      type: string
                    idleSince:
                      description: When its upgrade was last seen to stop working.
                        Left out while a step or hook runs.
                      format: date-time
                      type: string
                    key:
                      description: Ends the silence's comment in Alertmanager, by
                        which it is found again.
                      type: string
                    matchers:
                      description: 'The alerts to silence: all must match.'
                      items:
                        properties:
                          matchType:
                            description: 'Default: =.'
                            enum:
                            - =
                            - '!='
                            - =~
                            - '!~'
                            type: string
                          name:
                            description: The alert's label.
                            type: string
                          value:
                            description: Its value, or a regular expression.
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    releasedAt:
                      description: When it was let go. Left out while it is held.
                      format: date-time
                      type: string
                    until:
                      description: When its maxDuration is used up. Time for which
                        it was released is added when it is held again.
                      format: date-time
                      type: string
                    upgrade:
                      description: The upgrade, as Kind/name.
                      type: string
                  required:
                  - key
                  - upgrade
                  - matchers
                  - until
                  type: object
                type: array
              startedAt:
                description: When the first step got its permit.
                format: date-time
                type: string
              steps:
                description: The latest steps that ended, oldest first. The controller's
                  log has them all.
                items:
                  properties:
                    endedAt:
                      description: When it ended.
                      format: date-time
                      type: string
                    from:
                      description: The version before the step.
                      type: string
                    kind:
                      description: What moved.
                      enum:
                      - Talos
                      - ControlPlane
                      - Kubelet
                      type: string
                    message:
                      description: Why it is not done, in short.
                      type: string
                    node:
                      description: The node's name.
                      type: string
                    result:
                      description: 'Withdrawn: it was given up before anything was
                        installed.'
                      enum:
                      - Done
                      - Withdrawn
                      - Failed
                      type: string
                    startedAt:
                      description: When it got its permit.
                      format: date-time
                      type: string
                    to:
                      description: The version that it was to reach.
                      type: string
                  required:
                  - node
                  - kind
                  - from
                  - to
                  - startedAt
                  - endedAt
                  - result
                  type: object
                type: array
              stepsDropped:
                description: How many earlier steps were dropped from `steps`.
                format: int32
                minimum: 0
                type: integer
              targets:
                additionalProperties:
                  type: string
                description: The latest target of each upgrade that had a step, by
                  Kind/name.
                type: object
              withdrawn:
                description: Nodes whose last step was withdrawn, for the first time
                  in a row.
                items:
                  type: string
                type: array
              writer:
                description: The replica that last wrote this, and a mark of its time
                  as the leader.
                type: string
            required:
            - number
            - phase
            - startedAt
            - plan
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
