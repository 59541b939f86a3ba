//! When hooks run and silences are held.

use serde_json::{Value, json};

use super::Rig;
use crate::api::{Fact, FailureReason, Phase, RunPhase};
use crate::controller::model::external::{JobState, Tuppr};
use crate::execute::Outcome;

impl Rig {
    /// With the pre hooks a and b, the post hooks y and z, and a silence of 25 minutes.
    fn hooked(workers: usize) -> Self {
        let mut rig = Self::new(workers);
        let hooks = |names: [&str; 2]| names.map(|name| json!({"name": name, "image": "tools"}));
        rig.upgrade()["spec"]["hooks"] = json!({"pre": hooks(["a", "b"]), "post": hooks(["y", "z"])});
        rig.upgrade()["spec"]["silences"] = json!([{"matchers": [{"name": "a", "value": "b"}], "maxDuration": "25m"}]);
        rig.external.silence_errors = Some(Default::default());
        rig
    }

    /// The hook and the nodes that are at work after a decision.
    fn at_work(&mut self) -> String {
        self.decide();
        let nodes = self.run.in_flight.iter().map(|entry| entry.step.node.as_str());
        self.run.hooks.job.iter().map(|job| job.hook.name.as_str()).chain(nodes).collect::<Vec<_>>().join(" ")
    }

    fn end_job(&mut self, state: JobState) -> String {
        self.external.job = Some((self.run.hooks.job.as_ref().unwrap().name.clone(), state));
        self.at_work()
    }

    /// What is at work after each of two hooks has succeeded.
    fn pass_two_hooks(&mut self) -> [String; 2] {
        [self.end_job(JobState::Succeeded), self.end_job(JobState::Succeeded)]
    }

    fn start_first_step(&mut self) {
        assert_eq!(self.at_work(), "a");
        assert_eq!(self.pass_two_hooks(), ["b", "w-1"]);
    }

    fn ready_condition(&mut self) -> String {
        let ready = self.status("talos").conditions.remove(0);
        format!("{}: {}", ready.reason, ready.message)
    }

    fn is_silenced(&mut self) -> bool {
        self.decide();
        self.run.silences.iter().any(|silence| silence.released_at.is_none())
    }

    fn ask_retry(&mut self, value: &str) {
        self.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": value});
    }
}

fn rule(require: &str, otherwise: &str) -> Value {
    json!({"rules": [{"name": "r", "require": require, "otherwise": otherwise}]})
}

fn broke() -> JobState {
    JobState::Failed("it broke".into())
}

#[test]
fn hooks_surround_all_the_steps_and_the_run_ends_after_them() {
    let mut rig = Rig::hooked(2);
    rig.start_first_step();
    rig.end("w-1", Outcome::Done);
    assert_eq!(rig.at_work(), "w-2");
    rig.end("w-2", Outcome::Done);
    assert_eq!(rig.at_work(), "y");
    assert!(rig.ready_condition().starts_with("Running") && rig.is_silenced());
    assert_eq!([rig.end_job(broke()), rig.end_job(JobState::Succeeded)], ["z", ""]);
    assert_eq!((rig.is_silenced(), rig.run.phase, rig.run.is_open()), (false, RunPhase::Succeeded, false));
    let ready = rig.ready_condition();
    assert!(
        ready.starts_with("UpToDate") && ready.contains("The post hook y of TalosUpgrade/talos has failed"),
        "{ready}"
    );
}

#[test]
fn no_hook_runs_unless_a_step_could_start() {
    let holds: [fn(&mut Rig); 6] = [
        |rig| rig.policy(rule("false", "Deny")),
        |rig| rig.policy(rule("false", "Wait")),
        |rig| rig.node("w-1").talos = Fact::unknown("no answer"),
        |rig| rig.upgrade()["spec"]["suspend"] = true.into(),
        |rig| rig.external.tuppr = Some(Tuppr::InProgress("theirs".into())),
        |rig| rig.external.tuppr = Some(Tuppr::Unknown("no answer".into())),
    ];
    for hold in holds {
        let mut rig = Rig::hooked(1);
        hold(&mut rig);
        rig.decide();
        assert_eq!(rig.run, Default::default());
    }
}

#[test]
fn the_plan_is_asked_again_after_the_pre_hooks() {
    let mut rig = Rig::hooked(1);
    assert_eq!(rig.at_work(), "a");
    rig.upgrade()["spec"]["suspend"] = true.into();
    assert_eq!(rig.end_job(JobState::Succeeded), "");
    rig.upgrade()["spec"]["suspend"] = false.into();
    rig.policy(rule("false", "Wait"));
    assert_eq!([rig.at_work(), rig.end_job(JobState::Succeeded)], ["b", ""]);
    let ready = rig.ready_condition();
    assert!(ready.starts_with("Waiting: p/r") && ready.contains("Its pre hooks have run"), "{ready}");
    rig.policy(json!({}));
    assert_eq!(rig.at_work(), "w-1");
}

#[test]
fn a_failed_pre_hook_stops_the_run_until_a_new_retry() {
    let mut rig = Rig::hooked(1);
    rig.ask_retry("old");
    assert_eq!([rig.at_work(), rig.end_job(broke())], ["a", "y"]);
    assert_eq!(rig.pass_two_hooks(), ["z", ""]);
    assert!(rig.ready_condition().starts_with("HookFailed") && !rig.is_silenced());
    assert_eq!(rig.run.phase, RunPhase::Failed);
    rig.ask_retry("new");
    rig.start_first_step();
    let jobs: std::collections::BTreeSet<_> = rig.run.hooks.ended.iter().map(|record| &record.job).collect();
    assert_eq!((jobs.len(), rig.run.phase), (5, RunPhase::Running));
}

#[test]
fn a_retried_step_goes_on_only_after_its_hooks_have_run_again() {
    for (target, unwanted) in [("v1.12.6", false), ("v1.12.5", true)] {
        let mut rig = Rig::hooked(1);
        rig.start_first_step();
        rig.run.in_flight[0].progress.phase = Phase::Installed;
        rig.fail("w-1", FailureReason::TimedOut, true);
        assert_eq!(rig.at_work(), "y");
        rig.upgrade()["spec"]["talos"]["version"] = target.into();
        rig.ask_retry("1");
        assert_eq!(rig.pass_two_hooks(), ["z", ""]);
        rig.start_first_step();
        let progress = &rig.run.in_flight[0].progress;
        assert_eq!((rig.run.failed.len(), progress.phase, progress.unwanted), (0, Phase::Installed, unwanted));
    }
}

#[test]
fn post_hooks_outlive_the_upgrade_and_need_no_plan() {
    let mut rig = Rig::hooked(2);
    rig.start_first_step();
    rig.objects.remove("talos");
    rig.policy(rule("nonsense(", "Deny"));
    assert_eq!((rig.at_work(), rig.is_silenced()), ("w-1".into(), true));
    rig.end("w-1", Outcome::Done);
    assert_eq!(rig.at_work(), "y");
    assert_eq!(rig.pass_two_hooks(), ["z", ""]);
    assert!(!rig.run.hooks.is_busy() && !rig.is_silenced());
}

#[test]
fn a_silence_bridges_a_short_wait_and_is_held_for_its_max_duration_in_all() {
    let mut rig = Rig::hooked(2);
    rig.start_first_step();
    rig.policy(rule("false", "Wait"));
    rig.end("w-1", Outcome::Done);
    assert!(rig.is_silenced());
    rig.pass(10);
    assert!(!rig.is_silenced());
    rig.pass(600);
    rig.policy(json!({}));
    assert!(rig.is_silenced());
    rig.pass(14);
    assert!(rig.is_silenced());
    rig.pass(1);
    assert!(!rig.is_silenced() && !rig.is_silenced());
    assert!(rig.ready_condition().ends_with("A silence has ended at its maxDuration."));
}

#[test]
fn a_soak_is_not_silenced() {
    let mut rig = Rig::hooked(2);
    rig.policy(json!({"stages": [{"name": "canary", "match": "node.name == 'w-1'", "soak": "1h"}]}));
    rig.start_first_step();
    rig.end("w-1", Outcome::Done);
    assert_eq!((rig.is_silenced(), rig.at_work()), (false, String::new()));
}

#[test]
fn a_failed_pre_hook_outlives_its_upgrade_but_not_its_target() {
    let failed = || {
        let mut rig = Rig::hooked(1);
        assert_eq!([rig.at_work(), rig.end_job(broke())], ["a", "y"]);
        assert_eq!(rig.pass_two_hooks(), ["z", ""]);
        rig
    };
    let mut rig = failed();
    rig.objects.remove("talos");
    assert!(rig.left_behind()[0].contains("The pre hook a of TalosUpgrade/talos has failed"));
    rig.reset("run-000001", "1");
    assert_eq!((rig.left_behind().len(), rig.run.is_open()), (0, false));

    let mut rig = failed();
    rig.upgrade()["spec"]["talos"]["version"] = "v1.12.5".into();
    assert!(rig.ready_condition().starts_with("UpToDate") && rig.run.hooks.failed.is_none());
}

#[test]
fn a_grant_is_missing_only_if_the_api_server_said_so() {
    let words = "add the RBAC rule {verbs: [list]}";
    type Case = (fn(&mut Rig, String), &'static str);
    let cases: [Case; 7] = [
        (|rig, words| rig.node("w-1").talos = Fact::unknown(words), "Unknown"),
        (|rig, words| rig.policy(rule(&format!("node.labels['{words}'] == ''"), "Wait")), "Unknown"),
        (|rig, words| rig.external.tuppr = Some(Tuppr::Unknown(words)), "Unknown"),
        (|rig, words| rig.external.tuppr = Some(Tuppr::Forbidden(words)), "MissingGrant"),
        (|rig, words| drop((rig.at_work(), rig.end_job(JobState::Unavailable(words)))), "Unknown"),
        (|rig, words| drop((rig.at_work(), rig.end_job(JobState::Forbidden(words)))), "MissingGrant"),
        (
            |rig, words| (rig.node("w-1").talos, rig.external.missing_grants) = (Fact::unknown("no"), vec![words]),
            "MissingGrant",
        ),
    ];
    for (arrange, reason) in cases {
        let mut rig = Rig::hooked(1);
        arrange(&mut rig, words.to_owned());
        let ready = rig.ready_condition();
        assert!(ready.starts_with(reason) && ready.contains(words), "{ready}");
    }
}
