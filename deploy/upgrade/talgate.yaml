# Generated from charts/talgate by deploy/generate.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: talgate
  namespace: "talgate"
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: talos.dev/v1alpha1
kind: ServiceAccount
metadata:
  name: talgate-talos
  namespace: "talgate"
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
spec:
  roles: ["os:admin"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: talgate
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [talgate.dev]
    resources: [talosupgrades, kubernetesupgrades, upgradepolicies, releasecatalogs, upgraderuns]
    verbs: [get, list, watch]
  - apiGroups: [talgate.dev]
    resources: [talosupgrades/status, kubernetesupgrades/status, upgradepolicies/status, releasecatalogs/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # Which APIs are in use that the next Kubernetes minor removes.
  - {nonResourceURLs: [/metrics], verbs: [get]}
  # To hold while tuppr is upgrading.
  - {apiGroups: [tuppr.home-operations.com], resources: [talosupgrades, kubernetesupgrades], verbs: [list]}
  # For health checks and policies.
  - {apiGroups: [""], resources: ["persistentvolumeclaims","persistentvolumes","pods"], verbs: [get, list, watch]}
  - {apiGroups: ["apps"], resources: ["daemonsets","deployments","replicasets","statefulsets"], verbs: [get, list, watch]}
  - {apiGroups: ["batch"], resources: ["cronjobs","jobs"], verbs: [get, list, watch]}
  - {apiGroups: ["policy"], resources: ["poddisruptionbudgets"], verbs: [get, list, watch]}
  - {apiGroups: ["storage.k8s.io"], resources: ["volumeattachments"], verbs: [get, list, watch]}
  - {apiGroups: ["kustomize.toolkit.fluxcd.io"], resources: ["kustomizations"], verbs: [get, list, watch]}
  - {apiGroups: ["helm.toolkit.fluxcd.io"], resources: ["helmreleases"], verbs: [get, list, watch]}
  - {apiGroups: ["source.toolkit.fluxcd.io"], resources: ["buckets","gitrepositories","helmcharts","helmrepositories","ocirepositories"], verbs: [get, list, watch]}
  - {apiGroups: ["argoproj.io"], resources: ["applications"], verbs: [get, list, watch]}
  - {apiGroups: ["ceph.rook.io"], resources: ["cephclusters"], verbs: [get, list, watch]}
  - {apiGroups: ["dragonflydb.io"], resources: ["dragonflies"], verbs: [get, list, watch]}
  - {apiGroups: ["garage.rajsingh.info"], resources: ["garageclusters"], verbs: [get, list, watch]}
  - {apiGroups: ["kopiur.home-operations.com"], resources: ["restores","snapshots"], verbs: [get, list, watch]}
  - {apiGroups: ["longhorn.io"], resources: ["nodes","volumes"], verbs: [get, list, watch]}
  - {apiGroups: ["miroir.home-operations.com"], resources: ["miroirnodegroups"], verbs: [get, list, watch]}
  - {apiGroups: ["postgresql.cnpg.io"], resources: ["backups","clusters"], verbs: [get, list, watch]}
  - {apiGroups: ["velero.io"], resources: ["backups","restores"], verbs: [get, list, watch]}
  - {apiGroups: ["volsync.backube"], resources: ["replicationdestinations","replicationsources"], verbs: [get, list, watch]}
  # To publish the webhook's CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [talgate-webhook]
    verbs: [get, list, watch, patch]
  # The journal.
  - {apiGroups: [talgate.dev], resources: [upgraderuns], verbs: [create, update, delete]}
  # Cordons and drains. Pods are deleted only with drain.disableEviction.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # policy.waitForVolumeDetach.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: talgate
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: talgate}
subjects:
  - {kind: ServiceAccount, name: talgate, namespace: "talgate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: talgate
  namespace: "talgate"
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot confine a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [talgate], verbs: [get, update]}
  # The webhook's certificates. This create is that of a server-side apply, which does carry the name.
  - {apiGroups: [""], resources: [secrets], resourceNames: [talgate-webhook], verbs: [get, list, watch, create, patch]}
  # Hooks.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: talgate-components
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
  namespace: kube-system
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: talgate-events
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
  namespace: default
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: talgate
  namespace: "talgate"
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: talgate}
subjects:
  - {kind: ServiceAccount, name: talgate, namespace: "talgate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: talgate-components
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: talgate-components}
subjects:
  - {kind: ServiceAccount, name: talgate, namespace: "talgate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: talgate-events
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: talgate-events}
subjects:
  - {kind: ServiceAccount, name: talgate, namespace: "talgate"}
---
apiVersion: v1
kind: Service
metadata:
  name: talgate-metrics
  namespace: "talgate"
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: talgate
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: v1
kind: Service
metadata:
  name: talgate-webhook
  namespace: "talgate"
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: talgate
  ports:
    - {name: webhook, port: 9443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: talgate
  namespace: "talgate"
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: talgate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: talgate
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: talgate
      enableServiceLinks: false
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "talgate:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --metrics-address=0.0.0.0:8080
            - --webhook-address=0.0.0.0:9443
            - "--log=talgate=info,error"
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Never with subPath, which would hide each renewal of this six-hour certificate.
            - {name: talos, mountPath: /var/run/secrets/talos.dev, readOnly: true}
      volumes:
        - name: talos
          secret:
            secretName: "talgate-talos"
            # So that the pod starts without it, and says what is missing.
            optional: true
            defaultMode: 288 # 0440
      # With no time limit: on a single node, this pod is what lifts the cordon after the reboot.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: talgate.dev/upgrading, operator: DoesNotExist}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: talgate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: talgate-webhook
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: review.talgate.dev
    admissionReviewVersions: [v1]
    # The controller checks everything again, so a webhook that is down need block nothing.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    # The controller writes caBundle. It is left out here, so that applying this again keeps it.
    clientConfig:
      service: {name: talgate-webhook, namespace: "talgate", port: 9443, path: /validate}
    rules:
      - apiGroups: [talgate.dev]
        apiVersions: [v1alpha1]
        resources: [talosupgrades, kubernetesupgrades, upgradepolicies, releasecatalogs]
        operations: [CREATE, UPDATE]
        scope: Cluster
---
# RBAC cannot confine a patch to one field, and whoever may rewrite a webhook may read or refuse any write.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: talgate-webhook
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations]
        resourceNames: [talgate-webhook]
        operations: [UPDATE]
  matchConditions:
    - name: by-talgate
      expression: request.userInfo.username == "system:serviceaccount:talgate:talgate"
  validations:
    - message: talgate may change only the caBundle of its webhook.
      expression: >-
        size(object.webhooks) == size(oldObject.webhooks) &&
        object.webhooks.all(after, oldObject.webhooks.exists(before,
        after.?rules == before.?rules &&
        after.?failurePolicy == before.?failurePolicy &&
        after.?matchPolicy == before.?matchPolicy &&
        after.?matchConditions == before.?matchConditions &&
        after.?objectSelector == before.?objectSelector &&
        after.?namespaceSelector == before.?namespaceSelector &&
        after.?timeoutSeconds == before.?timeoutSeconds &&
        after.?sideEffects == before.?sideEffects &&
        after.?admissionReviewVersions == before.?admissionReviewVersions &&
        after.?clientConfig.?service == before.?clientConfig.?service &&
        after.?clientConfig.?url == before.?clientConfig.?url &&
        after.name == before.name))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: talgate-webhook
  labels:
    app.kubernetes.io/name: talgate
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: talgate-webhook
  validationActions: [Deny]
