//! Makes the Job of the hook that the journal holds, and follows it to its end.

use std::time::Duration;

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::job_manifest::manifest;
use crate::api::HookJob;
use crate::controller::model::external::JobState;
use crate::controller::runtime::lease::Term;
use crate::kubernetes::{Api, Client, Error, LONG_DEADLINE, MissingRule};

const POLL: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(15);
/// An error that passes sooner than this reaches no status.
const PATIENCE: Duration = Duration::from_secs(3);
/// A refusal by a quota or an admission policy fails the hook after so many tries, which is about a minute.
const MOST_TRIES: u32 = 20;

pub struct Jobs {
    api: Api<JobObject>,
    namespace: String,
}

#[derive(Deserialize)]
struct JobObject {
    #[serde(default)]
    status: JobStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    conditions: Vec<JobCondition>,
}

impl Jobs {
    pub fn new(client: &Client, namespace: String) -> Self {
        let rule = MissingRule::Verbs { group: "batch", plurals: vec!["jobs"], name: None, verbs: &["get", "create"] };
        // Longer than `DEADLINE`, which covers both requests of one attempt.
        let client = client.with_deadline(LONG_DEADLINE);
        Self { api: client.api::<Job>().read_as().within(&namespace).needs(rule), namespace }
    }

    /// Ends with the Job.
    pub async fn carry_out(&self, job: &HookJob, term: &Term, report: impl Fn(JobState)) {
        let (mut created, mut answered, mut tries) = (job.created, Instant::now(), 0);
        loop {
            term.renewed().await;
            let state = timeout(DEADLINE, self.get_or_create(job, created, tries >= MOST_TRIES, term)).await;
            match state.unwrap_or_else(|_| JobState::Unavailable("the API server does not answer".to_owned())) {
                JobState::Running => {
                    (created, answered) = (true, Instant::now());
                    report(JobState::Running);
                }
                JobState::Unavailable(_) | JobState::Forbidden(_) if answered.elapsed() < PATIENCE => {}
                problem @ (JobState::Unavailable(_) | JobState::Forbidden(_)) => {
                    report(problem);
                    tries += 1;
                    sleep(PATIENCE).await;
                }
                end => return report(end),
            }
            sleep(POLL).await;
        }
    }

    async fn get_or_create(&self, job: &HookJob, created: bool, last_try: bool, term: &Term) -> JobState {
        let mut reply = self.api.get(&job.name).await;
        if matches!(reply, Err(Error::NotFound(_))) {
            if created {
                return JobState::Failed("its Job was deleted before its result was seen".to_owned());
            }
            term.renewed().await;
            reply = self.api.create(&manifest(job)).await;
        }
        let refused = |message: &str| JobState::Failed(format!("Kubernetes refused its Job: {message}"));
        match reply {
            Ok(object) => state(&object.status),
            Err(Error::Forbidden { rule: Some(rule), .. }) => {
                JobState::Forbidden(format!("its Job is forbidden; {rule} in the namespace {}", self.namespace))
            }
            Err(Error::Forbidden { status, .. }) if last_try => refused(&status.message),
            Err(Error::OtherStatus(status)) if matches!(status.code, 400 | 422) => refused(&status.message),
            Err(error) => JobState::Unavailable(error.to_string()),
        }
    }
}

fn state(status: &JobStatus) -> JobState {
    let holds = |kind: &str| status.conditions.iter().find(|it| it.type_ == kind && it.status == "True");
    match (holds("Complete"), holds("Failed")) {
        (_, Some(failed)) => JobState::Failed(failed.message.as_deref().unwrap_or("its Job has failed").to_owned()),
        (Some(_), None) => JobState::Succeeded,
        (None, None) => JobState::Running,
    }
}
