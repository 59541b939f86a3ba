//! The Job of a hook. It is JSON, because a hook's volumes and environment go to the API server as they were written.

use serde_json::{Value, json};

use crate::api::HookJob;
use crate::api::kubernetes::{CONTROL_PLANE, UPGRADING_LABEL};

const DEFAULT_DEADLINE_SECONDS: u32 = 600;
/// Long enough to read the log after a weekend.
const KEPT_SECONDS: u32 = 3 * 24 * 3600;
const NON_ROOT: u32 = 65532;

/// Its pod meets the restricted Pod Security profile, if the hook's volumes do.
pub fn manifest(job: &HookJob) -> Value {
    let hook = &job.hook;
    let labels = json!({"app.kubernetes.io/managed-by": "talgate", "talgate.dev/hook": job.stage.to_string()});
    let container = json!({
        "name": "hook",
        "image": hook.image,
        "imagePullPolicy": hook.image_pull_policy,
        "command": hook.command,
        "args": hook.args,
        "env": hook.env,
        "envFrom": hook.env_from,
        "volumeMounts": hook.volume_mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let not_upgrading = json!({"matchExpressions": [{"key": UPGRADING_LABEL, "operator": "DoesNotExist"}]});
    // After a failure, the only worker may be cordoned.
    let on_control_planes = json!([{"key": CONTROL_PLANE, "operator": "Exists", "effect": "NoSchedule"}]);
    let pod = json!({
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": hook.volumes,
        "serviceAccountName": hook.service_account_name,
        "automountServiceAccountToken": hook.service_account_name.is_some(),
        "enableServiceLinks": false,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": NON_ROOT,
            "runAsGroup": NON_ROOT,
            "fsGroup": NON_ROOT,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "tolerations": if hook.tolerations.is_empty() { on_control_planes } else { json!(hook.tolerations) },
        "affinity": {"nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": not_upgrading}],
        }},
    });
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": job.name, "labels": labels, "annotations": {"talgate.dev/upgrade": job.upgrade}},
        "spec": {
            "activeDeadlineSeconds": hook.active_deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS),
            "backoffLimit": hook.backoff_limit.unwrap_or(0),
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hooks_own_tolerations_replace_the_default() {
        let tolerations = |own: Value| {
            let hook = json!({"name": "a", "image": "a", "tolerations": own});
            let job = json!({"name": "a", "upgrade": "TalosUpgrade/a", "stage": "Pre", "hook": hook, "created": false});
            manifest(&serde_json::from_value(job).unwrap())["spec"]["template"]["spec"]["tolerations"].clone()
        };
        assert_eq!(tolerations(json!([]))[0]["key"], "node-role.kubernetes.io/control-plane");
        assert_eq!(tolerations(json!([{"operator": "Exists"}])), json!([{"operator": "Exists"}]));
    }
}
