//! Makes the Job of the hook that the journal holds, and follows it to its end.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::api::HookJob;
use crate::controller::adapters::cluster::Requests;
use crate::controller::model::external::JobState;
use crate::controller::ports::{ADD_GRANT, StoreError};
use crate::controller::runtime::lease::Term;

const POLL: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(15);
/// An error that passes sooner than this reaches no status.
const PATIENCE: Duration = Duration::from_secs(3);
/// A refusal by a quota or an admission policy fails the hook after so many tries, which is about a minute.
const MOST_TRIES: u32 = 20;
const DEFAULT_DEADLINE_SECONDS: u32 = 600;
/// Long enough to read the log after a weekend.
const KEPT_SECONDS: u32 = 3 * 24 * 3600;
const NON_ROOT: u32 = 65532;

pub struct Jobs {
    pub requests: Requests,
    pub namespace: String,
}

impl Jobs {
    /// Ends with the Job.
    pub async fn carry_out(&self, job: &HookJob, term: &Term, report: impl Fn(JobState)) {
        let (mut created, mut answered, mut tries) = (job.created, Instant::now(), 0);
        loop {
            term.renewed().await;
            let state = timeout(DEADLINE, self.look(job, created, tries >= MOST_TRIES, term)).await;
            match state.unwrap_or_else(|_| JobState::Trouble("the API server does not answer".to_owned())) {
                JobState::Running => {
                    (created, answered) = (true, Instant::now());
                    report(JobState::Running);
                }
                JobState::Trouble(_) | JobState::Forbidden(_) if answered.elapsed() < PATIENCE => {}
                trouble @ (JobState::Trouble(_) | JobState::Forbidden(_)) => {
                    report(trouble);
                    tries += 1;
                    sleep(PATIENCE).await;
                }
                end => return report(end),
            }
            sleep(POLL).await;
        }
    }

    async fn look(&self, job: &HookJob, created: bool, last_try: bool, term: &Term) -> JobState {
        let collection = format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace);
        let mut reply = self.send(http::Request::get(format!("{collection}/{}", job.name)), Vec::new()).await;
        if matches!(&reply, Err(kube::Error::Api(status)) if status.code == 404) {
            if created {
                return JobState::Failed("its Job was deleted before its result was seen".to_owned());
            }
            term.renewed().await;
            reply = self.send(http::Request::post(collection), manifest(job).to_string().into()).await;
        }
        match reply {
            Ok(object) => state(&object),
            // A quota or an admission policy answers 403 too.
            Err(kube::Error::Api(status)) if status.code == 403 && status.message.contains("resource \"jobs\"") => {
                let rule = "{apiGroups: [batch], resources: [jobs], verbs: [get, create]}";
                JobState::Forbidden(format!(
                    "its Job is forbidden; {ADD_GRANT} {rule} in the namespace {}",
                    self.namespace
                ))
            }
            Err(kube::Error::Api(status)) if matches!((status.code, last_try), (400 | 422, _) | (403, true)) => {
                JobState::Failed(format!("Kubernetes refused its Job: {}", status.message))
            }
            Err(error) => JobState::Trouble(StoreError::from(error).to_string()),
        }
    }

    /// Past `Requests`, which does not tell a refusal from an outage.
    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Value, kube::Error> {
        let request = request.header(http::header::CONTENT_TYPE, "application/json").body(body);
        self.requests.0.request(request.map_err(kube::Error::HttpError)?).await
    }
}

fn state(job: &Value) -> JobState {
    let conditions = job["status"]["conditions"].as_array().into_iter().flatten();
    let holds = |kind: &str| conditions.clone().find(|it| it["type"] == kind && it["status"] == "True");
    match (holds("Complete"), holds("Failed")) {
        (_, Some(failed)) => JobState::Failed(failed["message"].as_str().unwrap_or("its Job has failed").to_owned()),
        (Some(_), None) => JobState::Succeeded,
        (None, None) => JobState::Running,
    }
}

/// Its pod meets the restricted Pod Security profile, if the hook's volumes do.
fn manifest(job: &HookJob) -> Value {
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
    let at_rest = json!({"matchExpressions": [{"key": "talgate.dev/upgrading", "operator": "DoesNotExist"}]});
    // After a failure, the only worker may be cordoned.
    let on_control_planes =
        json!([{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}]);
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
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": at_rest}],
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
