//! What outlives an upgrade, and what others have put on talgate's objects.

use serde_json::{Value, json};

use super::{Site, TALOS};
use crate::support::OURS;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases/talgate";

impl Site {
    /// The messages.
    fn events(&self, kind: &str, reason: &str) -> Vec<String> {
        let all = self.list("/api/v1/namespaces/default/events").into_iter();
        let chosen = all.filter(|event| event["involvedObject"]["kind"] == kind && event["reason"] == reason);
        chosen.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }
}

#[test]
fn a_failure_outlives_its_upgrade_and_others_metadata_outlives_our_writes() {
    let site = Site::start(&["--no-controllers"]);
    site.grant("observe=false");
    let (upgrade, run) = (format!("{OURS}/{TALOS}"), format!("{OURS}/upgraderuns/run-000001"));
    let (_controller, metrics) = site.monitored("only", None);
    let rule = json!({"name": "heads-up", "require": "node.name != 'w-1'", "otherwise": "Warn"});
    site.apply(&json!({"kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": {"rules": [rule]}}).to_string());
    site.target("v1.13.2", json!({"suspend": true}));
    site.shows(&metrics, r#"talgate_rule_warning{rule="p/heads-up"} 1"#);
    site.shows(&metrics, r#"talgate_rule_warning_nodes{rule="p/heads-up"} 1"#);
    site.until("the warning's Event", || site.events("TalosUpgrade", "Warned").len() == 1);
    site.until("the warning", || site.talgate(&["status"]).stdout.contains("Warning: p/heads-up (w-1)"));

    site.sandbox.fault("stuck-install", "w-1");
    site.sandbox.fault("never-ready", "w-1");
    site.target("v1.13.2", json!({"policy": {"timeout": "10s"}}));
    site.until("the installer", || site.installs() == 1);
    let theirs = json!({"labels": {"team": "a"}, "annotations": {"example.com/ticket": "7"}, "finalizers": ["example.com/keep"]});
    for path in [&upgrade, &run, LEASE] {
        site.patch(path, json!({"metadata": theirs}));
    }
    site.sandbox.clear("stuck-install", "w-1");
    site.reaches(TALOS, "Failed", "w-1");

    site.delete(&upgrade);
    site.reaches(TALOS, "Deleted", "");
    for command in ["approve", "suspend", "resume"] {
        let refused = site.talgate(&[command]);
        assert!(refused.code == 2 && refused.stderr.contains("TalosUpgrade/talos has been deleted"), "{refused:?}");
    }
    for finalizers in [&theirs["finalizers"], &Value::Null] {
        site.patch(&upgrade, json!({"metadata": {"finalizers": finalizers}}));
        let status = site.talgate(&["status"]);
        assert_eq!(status.code, 1, "{status:?}");
        assert!(status.stdout.contains("`talgate retry`. The Talos step of w-1"), "{status:?}");
    }
    site.shows(&metrics, r#"talgate_run_failures{failed="step"} 1"#);
    site.until("the run's Event", || site.events("UpgradeRun", "Failed").iter().any(|it| it.contains("w-1")));

    site.sandbox.clear("never-ready", "w-1");
    assert_eq!(site.talgate(&["retry", "other"]).code, 2);
    assert_eq!(site.says(&["retry", "talos"]), "UpgradeRun/run-000001: retrying w-1\n");
    site.until("the run's end", || !site.run()["endedAt"].is_null());
    site.shows(&metrics, r#"talgate_run_failures{failed="step"} 0"#);
    assert_eq!((site.talgate(&["status"]).code, site.marked(), site.installs()), (0, Vec::new(), 1));

    for path in [&run, LEASE] {
        let kept = &site.get(path)["metadata"];
        assert_eq!([&kept["labels"], &kept["finalizers"]], [&theirs["labels"], &theirs["finalizers"]], "{path}");
        assert_eq!(kept["annotations"]["example.com/ticket"], "7", "{path}");
    }
    let log = json!(site.log()).to_string();
    assert!(!log.contains("the journal has changed"), "{log}");
    assert_eq!(site.events("UpgradeRun", "Failed").len(), 1);
}
