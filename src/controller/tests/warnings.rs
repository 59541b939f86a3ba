//! Warn findings in a status.

use serde_json::{Value, json};

use super::Rig;
use crate::api::Fact;
use crate::controller::{describe_warning, status};
use crate::plan::{Effect, Finding};

pub(super) fn warn(name: &str, require: &str) -> Value {
    json!({"name": name, "require": require, "otherwise": "Warn", "message": "Mind this."})
}

#[test]
fn a_warning_has_its_rule_source_nodes_and_values_whatever_holds_the_upgrade() {
    for (otherwise, reason) in [("Warn", "Running"), ("Wait", "Waiting")] {
        let mut rig = Rig::new(3);
        let other = json!({"name": "other", "require": "false", "otherwise": otherwise});
        rig.policy(json!({"rules": [warn("heads-up", "node.name != 'w-3'"), other]}));
        let status = rig.status("talos");
        assert_eq!(status.reason(), Some(reason));
        let expected = "p/heads-up (w-3): Mind this. On w-3: node.name = \"w-3\". [UpgradePolicy/p spec.rules[0]]";
        assert_eq!(status.warnings.first().map(describe_warning).as_deref(), Some(expected), "{status:?}");
    }
}

#[test]
fn there_is_one_warning_for_each_rule_and_the_lists_are_bounded() {
    let mut rig = Rig::new(30);
    let mut rules: Vec<_> = (10..70).map(|number| warn(&format!("r{number}"), "false")).collect();
    rules[0]["messageExpression"] = "node.name".into();
    rig.policy(json!({"rules": rules}));
    let warnings = rig.status("talos").warnings;
    assert_eq!((warnings.len(), warnings[0].nodes.len(), warnings[0].node_count), (50, 10, 30));
    assert_eq!([&warnings[0].rule, &warnings[1].rule], ["p/r10", "p/r11"]);
}

#[test]
fn a_warning_is_on_the_upgrade_of_its_nodes_and_stays_while_there_is_no_plan() {
    let mut rig = Rig::new(2);
    for (name, node) in [("done", "w-1"), ("talos", "w-2")] {
        rig.node(node).labels = std::sync::Arc::new([("pool", name)].into_iter().collect());
        let spec =
            json!({"talos": {"version": "v1.12.6"}, "nodeSelector": {"matchLabels": {"pool": name}}, "suspend": true});
        rig.apply("TalosUpgrade", name, spec);
    }
    rig.node("w-1").talos = Fact::Known("v1.12.6".parse().unwrap());
    rig.policy(json!({"rules": [warn("r", "node.name != 'w-2'")]}));
    assert_eq!(["talos", "done", "p"].map(|name| rig.status(name).warnings.len()), [1, 0, 0]);
    let known = std::mem::replace(&mut rig.node("w-2").talos, Fact::unknown("no answer"));
    assert_eq!(rig.status("talos").warnings.len(), 1);
    rig.node("w-2").talos = known;
    rig.policy(json!({"rules": 3}));
    assert_eq!(rig.status("talos").warnings.len(), 1);
    rig.policy(json!({}));
    assert_eq!(rig.status("talos").warnings, []);
}

#[test]
fn a_warning_with_no_nodes_is_shown_on_a_denied_upgrade() {
    let mut rig = Rig::new(1);
    rig.policy(json!({"rules": [{"name": "no", "require": "false", "message": "Not so."}]}));
    let (mut plan, view) = (rig.decide().plan.unwrap(), rig.view());
    plan.findings.push(Finding { effect: Effect::Warn, nodes: Vec::new(), ..plan.findings[0].clone() });
    let upgrade = view.subjects.iter().find(|subject| subject.is_upgrade()).unwrap();
    let status = status::of(upgrade, &view, &rig.run, Some(&plan), &[], rig.now).status;
    assert_eq!(status.reason(), Some("Denied"));
    assert_eq!(describe_warning(&status.warnings[0]), "p/no: Not so. [UpgradePolicy/p spec.rules[0]]");
}
