//! Queries, a canary that watches its error rate, and audits, with a real Prometheus.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::peers::Webhook;
use super::prometheus::{PASSWORD, Prometheus};
use super::{Site, TALOS};
use crate::support::{Cluster, Controller};

const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1}
  - {name: w-1, talos: v1.13.1, labels: {pool: a}}
  - {name: w-2, talos: v1.13.1, labels: {pool: a}}
";
const ERRORS: &str = "max by (node) (error_ratio)";

fn policy(soak: &str) -> Value {
    json!({"apiVersion": "talgate.dev/v1alpha1", "kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": {
        "queries": [{"as": "errors", "promql": ERRORS}],
        "stages": [{"name": "canary", "match": "node.name == 'w-1'", "soak": soak,
            "require": "queries.errors.all(s, s.value < 0.01)", "otherwise": "Halt"}],
        "audits": [{"name": "cve", "match": "node.role == 'Worker'", "require": "node.talos >= 'v1.13.3'"}],
        "waivers": [{"rule": "builtin/no-downgrade", "reason": "The canary is sick."}],
    }})
}

impl Site {
    fn watching(&self, prometheus: &Prometheus) -> (Controller, String) {
        self.monitored_with("only", &prometheus.flags())
    }

    /// The live snapshot's result of one query.
    fn ask(&self, promql: &str, flags: &[String]) -> Value {
        let mut policy = policy("1h");
        policy["spec"]["queries"][0]["promql"] = promql.into();
        self.sandbox.write("query.yaml", &policy.to_string());
        let arguments = ["snapshot", "query.yaml"].into_iter().chain(flags.iter().map(String::as_str));
        let snapshot = self.says(&Vec::from_iter(arguments));
        assert!(!snapshot.contains(PASSWORD));
        serde_json::from_str::<Value>(&snapshot).unwrap()["queries"][0].clone()
    }

    fn set_error_rate(&self, prometheus: &Prometheus, rate: f64) {
        prometheus.set_error_rate(rate);
        self.until("a scrape", || self.ask(ERRORS, &prometheus.flags())["samples"][0]["value"] == rate);
    }

    fn versions(&self) -> [Value; 2] {
        ["w-1", "w-2"].map(|node| self.sandbox.machine(node)["talos"].take())
    }
}

#[test]
fn a_canary_whose_error_rate_rises_halts_the_run() {
    let (mut prometheus, webhook) = (Prometheus::start(), Webhook::start());
    let site = Site::on(Cluster::start(FACTS, &["--no-controllers", "--reboot-ms=200"]));
    site.grant("observe=false,notifySecret=notify");
    site.notify(&format!("http://{}/", webhook.address), "json");
    site.set_error_rate(&prometheus, 0.0);

    let flags = prometheus.flags();
    assert_eq!(site.ask("1 + 1", &flags)["samples"], json!([{"labels": {}, "value": 2.0}]));
    assert_eq!(site.ask("eror_ratio", &flags)["samples"], json!([]));
    assert_eq!(site.ask(ERRORS, &[]), Value::Null);
    for (promql, flags, cause) in [
        ("sum(", &flags[..], "parse error"),
        ("error_ratio[1m]", &flags[..], "matrix"),
        ("scalar(eror_ratio)", &flags[..], "NaN"),
        (ERRORS, &flags[..3], "certificate"),
        (ERRORS, &[flags[0].clone(), flags[3].clone()][..], "401"),
    ] {
        let result = site.ask(promql, flags);
        assert!(result["unknown"].as_str().is_some_and(|it| it.contains(cause)), "{result}");
    }

    // An audit needs no upgrade.
    site.apply(&policy("1h").to_string());
    let (controller, metrics) = site.watching(&prometheus);
    site.shows(&metrics, r#"talgate_audit_failing_nodes{audit="p/cve"} 2"#);
    site.until("the audit's line", || site.talgate(&["status"]).stdout.contains("Warning: p/cve (w-1, w-2)"));

    site.target("v1.13.2", json!({}));
    site.reaches(TALOS, "Waiting", "soaking");
    prometheus.set_error_rate(0.25);
    let sample = r#"0.25 for {node="w-1"} (of 2 samples)"#;
    site.reaches(TALOS, "Failed", sample);
    site.until("its notification", || webhook.requests().iter().any(|(_, body)| body.contains(r#""Halted""#)));

    drop(controller);
    let (_controller, metrics) = site.watching(&prometheus);
    site.shows(&metrics, r#"talgate_run_failures{failed="stage"} 1"#);
    assert_eq!(site.versions(), ["v1.13.2", "v1.13.1"]);
    site.target("v1.13.1", json!({}));
    site.reaches(TALOS, "UpToDate", "");
    assert_eq!(site.versions(), ["v1.13.1"; 2]);

    site.set_error_rate(&prometheus, 0.0);
    site.target("v1.13.3", json!({}));
    site.reaches(TALOS, "Waiting", "soaking");
    prometheus.set_error_rate(0.25);
    site.reaches(TALOS, "Failed", sample);
    site.set_error_rate(&prometheus, 0.0);
    assert!(site.says(&["retry"]).contains("retrying p/canary"));
    site.reaches(TALOS, "Waiting", "soaking");

    // The soak is now shorter than the outage.
    prometheus.stop();
    site.reaches(TALOS, "Unknown", "cannot ask Prometheus");
    let time = |value: &Value| value.as_str().unwrap().parse::<DateTime<Utc>>().unwrap();
    let rest = site.run()["rests"].as_array().unwrap().last().unwrap().clone();
    let soaked = time(&rest["watched"]["until"]) - time(&rest["since"]);
    site.apply(&policy(&format!("{}s", soaked.num_seconds() + 5)).to_string());
    std::thread::sleep(Duration::from_secs(6));
    assert_eq!(site.versions(), ["v1.13.3", "v1.13.1"]);
    let back = Utc::now();
    prometheus.resume();
    site.reaches(TALOS, "UpToDate", "");
    let last = site.run()["steps"].as_array().unwrap().last().unwrap().clone();
    assert!(last["node"] == "w-2" && time(&last["startedAt"]) >= back + TimeDelta::seconds(4), "{last}");
    site.shows(&metrics, r#"talgate_audit_failing_nodes{audit="p/cve"} 0"#);

    let told = json!([site.log(), site.proxy.writes().iter().map(|write| &write.body).collect::<Vec<_>>()]);
    assert!(!told.to_string().contains(PASSWORD));
}
