//! Silences, notifications, metrics, and the chart's alerts and dashboard.

use std::collections::BTreeSet;
use std::fs;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::peers::{Alertmanager, Webhook, get};
use super::{Site, TALOS, program};
use crate::support::{Controller, Run, repository, yaml};

const ALERTS: &str = "charts/talgate/files/alerts.yaml";
const DASHBOARD: &str = "charts/talgate/files/dashboard.json";

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("talgate_")).collect()
}

impl Site {
    /// A controller, and the address of its metrics.
    pub(super) fn monitored(&self, identity: &str, alertmanager: Option<&Alertmanager>) -> (Controller, String) {
        let url = alertmanager.map(|it| format!("--alertmanager-url=http://{}/", it.address));
        self.monitored_with(identity, url.as_slice())
    }

    pub(super) fn monitored_with(&self, identity: &str, flags: &[String]) -> (Controller, String) {
        let addresses = || self.log().into_iter().filter_map(|line| line["address"].as_str().map(str::to_owned));
        let before = addresses().count();
        let flags = ["--metrics-address=127.0.0.1:0", "--notify-secret=notify"]
            .into_iter()
            .chain(flags.iter().map(String::as_str));
        let controller = self.controller(identity, &flags.collect::<Vec<_>>());
        self.until("its metrics", || addresses().count() > before);
        (controller, addresses().nth(before).unwrap())
    }

    pub(super) fn notify(&self, url: &str, format: &str) {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "notify", "namespace": "default"},
            "stringData": {"url": url, "format": format}});
        self.sandbox.apply(&secret.to_string());
    }

    /// Waits for a line of the metrics, and gives them all.
    pub(super) fn shows(&self, address: &str, line: &str) -> String {
        let mut text = String::new();
        self.until(line, || {
            text = get(address, "/metrics").1;
            text.lines().any(|it| it == line)
        });
        text
    }
}

#[test]
fn a_run_is_silenced_notified_and_measured() {
    let (alertmanager, webhook) = (Alertmanager::start(), Webhook::start());
    let site = Site::start(&["--no-controllers"]);
    site.grant("observe=false,notifySecret=notify");
    site.notify(&format!("http://me:hunter2@{}/hunter2", webhook.address), "json");
    let matchers = json!([{"name": "alertname", "value": "Ceph.*", "matchType": "=~"},
        {"name": "severity", "value": "page", "matchType": "!="}]);
    let silences = json!([{"matchers": matchers}]);

    let (controller, _) = site.monitored("only", None);
    site.target("v1.13.2", json!({"silences": silences, "suspend": true}));
    site.reaches(TALOS, "Suspended", "Its silences have no effect: the controller has no --alertmanager-url.");
    site.until("the hold's notification", || webhook.requests().len() == 1);
    drop(controller);

    let (controller, _) = site.monitored("only", Some(&alertmanager));
    site.sandbox.fault("stuck-install", "w-1");
    site.target("v1.13.2", json!({"silences": silences}));
    site.until("the step", || {
        site.installs() == 1 && !alertmanager.silences().is_empty() && webhook.requests().len() == 2
    });
    let made = alertmanager.silences().remove(0);
    let end = |silence: &Value| silence["endsAt"].as_str().unwrap().parse::<DateTime<Utc>>().unwrap();
    assert!(end(&made) <= Utc::now() + TimeDelta::minutes(15), "{made}");
    let expected = json!([{"name": "alertname", "value": "Ceph.*", "isRegex": true, "isEqual": true},
        {"name": "severity", "value": "page", "isRegex": false, "isEqual": false}]);
    assert_eq!((&made["matchers"], &made["status"]["state"]), (&expected, &json!("active")));

    // A new process extends the same silence.
    drop(controller);
    let (_controller, leader) = site.monitored("only", Some(&alertmanager));
    site.until("a renewal", || alertmanager.silences().iter().any(|silence| end(silence) > end(&made)));
    assert_eq!(alertmanager.silences().iter().map(|silence| &silence["id"]).collect::<Vec<_>>(), [&made["id"]]);

    let running =
        site.shows(&leader, r#"talgate_upgrade_status{kind="TalosUpgrade",upgrade="talos",reason="Running"} 1"#);
    let checked = program("promtool").args(["check", "metrics"]).feed(&running);
    assert_eq!(checked.code, 0, "{checked:?}\n{running}");
    assert!(!running.contains("w-1"), "{running}");
    let used = read(ALERTS) + &read(DASHBOARD) + &read("docs/operate/operations.md");
    // No rule warns here, there is no audit, and a metric with no series is left out.
    let warnings = BTreeSet::from([
        "talgate_rule_warning",
        "talgate_rule_warning_nodes",
        "talgate_audit_failing_nodes",
        "talgate_audit_unknown_nodes",
    ]);
    assert_eq!(&metric_names(&used) - &metric_names(&running), warnings);
    let (standby_process, standby) = site.monitored("standby", None);
    assert!(!site.shows(&standby, "talgate_leader 0").contains("upgrade="));
    assert_eq!(["/healthz", "/readyz", "/"].map(|path| get(&standby, path).0), [200, 200, 404]);
    drop(standby_process);

    site.sandbox.clear("stuck-install", "w-1");
    site.reaches(TALOS, "UpToDate", "");
    site.until("the silence's end", || alertmanager.silences()[0]["status"]["state"] == "expired");
    site.shows(&leader, r#"talgate_steps_total{step="Talos",result="done"} 1"#);
    site.shows(&leader, r#"talgate_notifications_total{result="sent"} 1"#);
    let requests = webhook.requests();
    let events = requests.iter().map(|(_, body)| serde_json::from_str::<Value>(body).unwrap()["event"].clone());
    assert_eq!(events.collect::<Vec<_>>(), ["Held", "Started", "Succeeded"]);
    assert!(requests[0].0.contains("authorization: Basic bWU6aHVudGVyMg=="), "{requests:?}");

    // One silence is refused, another runs out, and the webhook refuses too.
    site.notify(&format!("http://{}/gone/hunter2", webhook.address), "ntfy");
    site.sandbox.fault("stuck-install", "w-1");
    let bad = json!({"matchers": [{"name": "a", "value": "(", "matchType": "=~"}]});
    site.target(
        "v1.13.3",
        json!({"silences": [bad, {"matchers": [{"name": "a", "value": "b"}], "maxDuration": "10m"}]}),
    );
    site.reaches(TALOS, "Running", "A silence is not held: Alertmanager refused it");
    let short = alertmanager.silences().into_iter().find(|silence| silence["status"]["state"] == "active").unwrap();
    assert!(end(&short) <= Utc::now() + TimeDelta::minutes(10), "{short}");
    site.shows(&leader, "talgate_silences_failing 1");
    site.shows(&leader, r#"talgate_notifications_total{result="failed"} 2"#);
    assert!(webhook.requests()[3].0.contains("title: Started"));

    // Neither an Alertmanager that is gone nor a webhook that never answers holds anything.
    site.notify(&format!("http://{}/silent/hunter2", webhook.address), "slack");
    drop(alertmanager);
    site.sandbox.clear("stuck-install", "w-1");
    site.reaches(TALOS, "UpToDate", "");
    site.sandbox.fault("stuck-install", "w-1");
    site.target("v1.13.4", json!({"silences": silences}));
    site.reaches(TALOS, "Running", "A silence is not held: cannot reach Alertmanager");
    site.sandbox.clear("stuck-install", "w-1");
    site.reaches(TALOS, "UpToDate", "");
    let told = json!([site.log(), site.proxy.writes().iter().map(|write| &write.body).collect::<Vec<_>>()]).to_string();
    assert!(told.contains("a notification was not sent") && !told.contains("hunter2"));
}

#[test]
fn promtool_accepts_the_alerts_and_the_dashboard() {
    program("promtool").args(["check", "rules", "--lint-fatal"]).arg(repository().join(ALERTS)).ok();
    let cases = repository().join("tests/cluster/operations/alerts.test.yaml");
    program("promtool").args(["test", "rules"]).arg(cases).ok();

    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let queries = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(index, query): (usize, &Value)| json!({"record": format!("query:{index}"), "expr": query["expr"]});
    let rules = json!({"groups": [{"name": "panels", "rules": queries.enumerate().map(rule).collect::<Vec<_>>()}]});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules.to_string()).unwrap();
    program("promtool").args(["check", "rules"]).arg(file.path()).ok();
}

#[test]
fn the_runbook_has_every_alert_and_reason() {
    let (runbook, source) = (read("docs/operate/runbook.md"), read("src/api/status.rs"));
    let variants = source.split_once("pub enum Reason {").unwrap().1.split_once('}').unwrap().0;
    let reasons =
        variants.lines().filter(|line| !line.contains("///")).filter_map(|line| line.trim().strip_suffix(','));
    let alerts = yaml(&read(ALERTS)).remove(0);
    let alerts = alerts["groups"][0]["rules"].as_array().unwrap().iter().map(|rule| rule["alert"].as_str().unwrap());
    let headings: BTreeSet<_> = runbook.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    assert_eq!(headings, reasons.chain(alerts).collect());
}
