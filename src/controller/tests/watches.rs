//! A stage's `require` in the controller, rules on queries after the drain, and audits in statuses.

use super::*;
use crate::api::RunPhase;
use crate::controller::status::audits;

const CALM: &str = "queries.errors.all(s, s.value < 0.01)";

fn canary(soak: &str, otherwise: &str) -> Value {
    json!({
        "queries": [{"as": "errors", "promql": "errors"}],
        "stages": [{"name": "canary", "match": "node.name == 'w-1'", "soak": soak, "require": CALM, "otherwise": otherwise}],
        "waivers": [{"rule": "builtin/no-downgrade", "reason": "The canary is sick."}],
    })
}

impl Rig {
    /// None: Prometheus does not answer.
    fn errors(&mut self, rate: Option<f64>) {
        let calm = (0..9).map(|pod| json!({"labels": {"job": "a", "pod": pod.to_string()}, "value": 0}));
        let samples = rate.map(|rate| Vec::from_iter(calm.chain([json!({"labels": {"job": "web"}, "value": rate})])));
        let result = json!({"promql": "errors", "samples": samples, "unknown": rate.is_none().then_some("refused")});
        self.facts.queries = vec![serde_json::from_value(result).unwrap()];
    }

    /// A leader that begins to watch now has started w-1.
    fn stepping(policy: Value) -> Self {
        let mut rig = Self::new(3);
        rig.policy(policy);
        rig.errors(Some(0.0));
        rig.external.watching_since = Some(rig.now);
        assert_eq!(rig.starts(), "w-1");
        rig
    }

    /// w-1 is done, and has soaked for 20 minutes of an hour.
    fn soaking(otherwise: &str) -> Self {
        let mut rig = Self::stepping(canary("1h", otherwise));
        rig.end("w-1", Outcome::Done);
        assert_eq!(rig.starts(), "");
        rig.pass(20);
        assert_eq!(rig.starts(), "");
        rig
    }

    #[track_caller]
    fn goes_on_after(&mut self, minutes: i64) {
        assert_eq!(self.starts(), "");
        self.pass(minutes - 1);
        assert_eq!(self.starts(), "");
        self.pass(1);
        assert_eq!(self.starts(), "w-2");
    }

    fn ready(&mut self) -> (String, String) {
        let ready = self.status("talos").conditions.remove(0);
        (ready.reason, ready.message)
    }
}

#[test]
fn a_stage_does_not_begin_unless_its_require_is_true() {
    for (rate, reason) in [(Some(0.25), "Waiting"), (None, "Unknown")] {
        let mut rig = Rig::new(3);
        rig.policy(canary("1h", "Halt"));
        assert!(rig.ready().1.contains("--prometheus-url"));
        rig.errors(rate);
        assert_eq!((rig.starts(), rig.ready().0, rig.run.halted), (String::new(), reason.to_owned(), None));
    }
}

#[test]
fn wait_starts_the_soak_over_and_writes_nothing_meanwhile() {
    let mut rig = Rig::soaking("Wait");
    rig.errors(Some(0.25));
    let (status, run) = (rig.status("talos"), rig.run.clone());
    let hold = &status.holds[0];
    assert_eq!((&*hold.rule, hold.until), ("p/canary", None));
    assert_eq!(hold.seen.as_ref().unwrap().values["queries.errors"], r#"0.25 for {job="web"} (of 10 samples)"#);
    rig.pass(600);
    assert_eq!((rig.status("talos"), &rig.run), (status, &run));
    rig.errors(Some(0.0));
    rig.goes_on_after(60);
}

#[test]
fn time_that_is_unknown_or_unwatched_is_not_soaked() {
    let mut rig = Rig::soaking("Halt");
    rig.errors(None);
    rig.decide();
    rig.pass(600);
    assert!(matches!(rig.ready(), (reason, message) if reason == "Unknown" && message.contains("refused")));
    rig.errors(Some(0.0));
    rig.goes_on_after(40);

    let mut rig = Rig::soaking("Halt");
    rig.pass(600);
    rig.external.watching_since = Some(rig.now);
    rig.goes_on_after(40);

    let mut rig = Rig::soaking("Halt");
    rig.policy(json!({"rules": [{"name": "typo", "require": "node.raedy"}]}));
    rig.decide();
    rig.pass(600);
    rig.policy(canary("1h", "Halt"));
    rig.goes_on_after(40);
}

#[test]
fn a_node_that_lapsed_while_nobody_watched_starts_the_soak_over() {
    let mut rig = Rig::soaking("Halt");
    rig.ready_since.insert("w-1".into(), rig.now + TimeDelta::minutes(5));
    rig.pass(600);
    rig.external.watching_since = Some(rig.now);
    rig.goes_on_after(60);
}

#[test]
fn a_soak_that_was_over_and_is_lengthened_goes_on_from_its_end() {
    let mut rig = Rig::soaking("Wait");
    rig.upgrade()["spec"]["suspend"] = true.into();
    rig.pass(40);
    rig.decide();
    rig.pass(600);
    rig.policy(canary("90m", "Wait"));
    rig.upgrade()["spec"]["suspend"] = false.into();
    rig.goes_on_after(30);
}

#[test]
fn a_halt_names_its_samples_and_stands_until_a_retry() {
    let mut rig = Rig::soaking("Halt");
    rig.errors(Some(0.25));
    let notices = rig.decide().notices;
    assert_eq!(Vec::from_iter(notices.iter().map(|it| it.reason())), ["Halted"]);
    rig.errors(Some(0.0));
    rig.pass(600);
    let (reason, message) = rig.ready();
    assert!(reason == "Failed" && message.contains(r#"0.25 for {job="web"}"#), "{reason} {message}");
    assert_eq!((rig.starts(), rig.run.phase), (String::new(), RunPhase::Failed));
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
    rig.goes_on_after(60);
    assert_eq!(rig.run.phase, RunPhase::Running);
}

#[test]
fn neither_wait_nor_halt_holds_a_rollback_or_watches_one() {
    for (otherwise, rate) in [("Halt", Some(0.25)), ("Wait", Some(0.25)), ("Halt", None)] {
        let mut rig = Rig::soaking(otherwise);
        rig.errors(rate);
        rig.decide();
        rig.upgrade()["spec"]["talos"]["version"] = "v1.12.5".into();
        assert_eq!(rig.starts(), "w-1");
        assert_eq!(rig.objections("w-1"), [""; 3]);
        rig.end("w-1", Outcome::Done);
        assert_eq!((rig.ready().0.as_str(), rig.run.is_open()), ("UpToDate", false));
    }
}

#[test]
fn a_drain_that_takes_prometheus_away_does_not_stop_its_step() {
    let mut policy = canary("1h", "Halt");
    policy["rules"] = json!([{"name": "calm", "require": CALM, "otherwise": "Wait"}]);
    let mut rig = Rig::stepping(policy);
    rig.errors(None);
    rig.decide();
    assert_eq!(rig.objections("w-1"), ["p/calm", "", ""]);
    rig.errors(Some(0.25));
    rig.decide();
    assert_eq!(rig.objections("w-1")[1..], ["p/canary", ""]);
}

#[test]
fn a_stage_is_watched_between_its_steps_and_at_its_end_without_a_soak() {
    let mut rig = Rig::stepping(canary("0s", "Wait"));
    rig.end("w-1", Outcome::Done);
    rig.errors(Some(0.25));
    assert_eq!(rig.starts(), "");
    rig.errors(Some(0.0));
    assert_eq!(rig.starts(), "w-2");
    rig.errors(Some(0.25));
    assert_eq!(rig.objections("w-2"), [""; 3]);

    let mut policy = canary("0s", "Halt");
    policy["stages"][0]["match"] = "node.name != 'w-3'".into();
    let mut rig = Rig::stepping(policy);
    rig.end("w-1", Outcome::Done);
    rig.upgrade()["spec"]["suspend"] = true.into();
    rig.decide();
    rig.errors(Some(0.25));
    assert_eq!(rig.ready().0, "Failed");
}

#[test]
fn the_last_stage_keeps_the_run_open_and_can_halt_it() {
    let mut rig = Rig::soaking("Halt");
    rig.facts.nodes.truncate(1);
    assert_eq!((rig.ready().0.as_str(), rig.run.is_open()), ("UpToDate", true));
    rig.errors(Some(0.25));
    assert_eq!(rig.ready().0, "Failed");
    rig.errors(Some(0.0));
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
    rig.decide();
    rig.pass(60);
    assert_eq!(rig.decide().run.phase, RunPhase::Succeeded);
}

#[test]
fn an_audit_shows_in_statuses_and_counts_with_or_without_an_upgrade() {
    let mut rig = Rig::new(3);
    rig.policy(json!({"audits": [{"name": "cve", "require": "node.talos >= 'v1.12.6'"}, {"name": "ok", "require": "node.ready"}]}));
    rig.node("w-2").talos = Fact::Known("v1.12.6".parse().unwrap());
    rig.node("w-3").talos = Fact::unknown("no answer");
    let nodes =
        |status: Status| Vec::from_iter(status.warnings.iter().map(|it| format!("{} {}", it.rule, it.nodes.join(" "))));
    assert_eq!(nodes(rig.status("talos")), ["p/cve w-1", "p/cve w-3"]);
    rig.objects.remove("talos");
    assert_eq!(nodes(rig.status("p")), ["p/cve w-1", "p/cve w-3"]);
    let counts = audits::counts(&rig.view().program.unwrap(), &rig.decide().plan.unwrap());
    assert_eq!(Vec::from_iter(counts.values().map(|it| (it.failed, it.unknown))), [(1, 1), (0, 0)]);
}
