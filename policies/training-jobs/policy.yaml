# A training job is never evicted. Its node is cordoned, so that no new job lands there, and drained once the job has
# ended. After two days the node is opened again, and the others go first.
# Change: the label, which is that of Kubeflow's Training Operator, and `timeout`.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: training-jobs
spec:
  protectedPods:
    - name: training
      labelSelector:
        matchExpressions: [{key: training.kubeflow.org/job-name, operator: Exists}]
      timeout: 2d
