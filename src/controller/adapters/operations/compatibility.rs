//! Released metrics and the notification's JSON stay.

use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use super::metrics::{Counters, Gauges, render};
use super::notify::NoticeFilter;
use crate::api::Status;
use crate::api::time::Time;
use crate::controller::model::notice::Notice;
use crate::controller::model::subject::Subject;
use crate::controller::model::summary::Failures;
use crate::testkit::compatibility::{assert_names, documents, files};

#[test]
fn metrics_stay() {
    let status = Status::deserialize(&documents(&files("statuses/running.yaml")[0])[0]["status"]).unwrap();
    let gauges = Gauges {
        observing: false,
        leading: true,
        credential_expiry: Some(Time::UNIX_EPOCH),
        decided_at: Some(Time::UNIX_EPOCH),
        subjects: &[Subject { kind: "TalosUpgrade", name: "talos".into(), status, ..Subject::default() }],
        failing_silences: 0,
        failures: Some(Failures { steps: 0, hooks: 0, stages: 0 }),
        audits: [("production/cve".into(), Default::default())].into(),
        warnings: [("production/heads-up".into(), 1)].into(),
    };
    let text = render(&Counters::new(), &gauges).unwrap();
    let text = Regex::new(r#"\b(version|le)="[^"]*""#).unwrap().replace_all(&text, "$1");
    let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let series = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| Some(line.rsplit_once(' ')?.0));
    assert_names("metric", types.chain(series).map(str::to_owned));
}

#[test]
fn a_notification_keeps_its_fields() {
    let upgrades = vec!["TalosUpgrade/talos".to_owned()];
    let notice = Notice::RunStarted { run: "run-000007".into(), plan: "0".into(), steps: 1, upgrades };
    let sent = json!(NoticeFilter::default().pass(&notice, &[]));
    for (name, value) in documents(&files("notifications/started.json")[0])[0].as_object().unwrap() {
        let varies = ["message", "time"].contains(&name.as_str());
        assert!(sent[name] == *value || (varies && sent[name].is_string()), "{name} in {sent}");
    }
}
