use serde_json::{Value, json};

use super::answer::ReviewAnswer;
use super::change::DocumentChange;
use super::review::{InputError, ReviewInputs, review};

const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7, apiServer: v1.33.7}
  - {name: cp-2, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7, apiServer: v1.33.7}
  - {name: cp-3, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7, apiServer: v1.33.7}
  - {name: w-1, talos: v1.11.6, kubelet: v1.33.7}
";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "talgate.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn talos(version: &str) -> Value {
    object("TalosUpgrade", "talos", json!({"talos": {"version": version}}))
}

fn kubernetes(version: &str) -> Value {
    object("KubernetesUpgrade", "kubernetes", json!({"kubernetes": {"version": version}}))
}

fn policy(require: &str, otherwise: &str) -> Value {
    let rule = json!({"name": "rule", "require": require, "otherwise": otherwise, "message": "Not this."});
    object("UpgradePolicy", "site", json!({"rules": [rule]}))
}

fn waiver(rule: &str) -> Value {
    object("UpgradePolicy", "waivers", json!({"waivers": [{"rule": rule, "reason": "Urgent."}]}))
}

fn with(mut object: Value, path: &[&str], value: Value) -> Value {
    *path.iter().fold(&mut object, |parent, field| &mut parent[field]) = value;
    object
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, &["metadata", "annotations", key], value.into())
}

fn tuppr(object: Value) -> Value {
    with(object, &["apiVersion"], "tuppr.home-operations.com/v1alpha1".into())
}

fn cluster(stored: &[Value]) -> ReviewInputs {
    let facts = Ok(serde_saphyr::from_str(FACTS).unwrap());
    ReviewInputs { documents: Ok(stored.to_vec()), facts, now: "2026-03-04T12:00:00Z".parse().unwrap() }
}

fn request(old: Option<&Value>, new: &Value) -> Value {
    let group = new["apiVersion"].as_str().unwrap().split('/').next();
    let operation = if old.is_some() { "UPDATE" } else { "CREATE" };
    json!({"kind": {"group": group}, "operation": operation, "object": new, "oldObject": old})
}

fn apply_to(cluster: &ReviewInputs, new: &Value) -> ReviewAnswer {
    let is_it = |it: &&Value| it["kind"] == new["kind"] && it["metadata"]["name"] == new["metadata"]["name"];
    let old = cluster.documents.iter().flatten().find(is_it);
    DocumentChange::of(&request(old, new)).map_or_else(ReviewAnswer::default, |change| review(&change, cluster))
}

fn apply(stored: &[Value], new: &Value) -> ReviewAnswer {
    apply_to(&cluster(stored), new)
}

impl ReviewAnswer {
    #[track_caller]
    fn refuses(&self, text: &str) {
        assert!(self.refusal.iter().any(|line| line.contains(text)), "{self:#?}");
    }

    #[track_caller]
    fn warns(&self, text: &str) {
        assert!(self.refusal.is_empty() && self.warnings.iter().any(|line| line.contains(text)), "{self:#?}");
    }

    #[track_caller]
    fn is_silent(&self) {
        assert!(self.refusal.is_empty() && self.warnings.is_empty(), "{self:#?}");
    }
}

#[test]
fn a_policy_that_does_not_compile_is_refused_with_the_checkers_message() {
    let answer = apply(&[], &policy("node.zome == 'a'", "Deny"));
    answer.refuses("UpgradePolicy/site spec.rules[0].require");
    answer.refuses("did you mean `zone`?");
    apply(&[], &policy("node.zone == 'a'", "Deny")).is_silent();
}

#[test]
fn a_policy_is_compiled_even_when_the_cluster_cannot_be_read() {
    let blind =
        ReviewInputs { documents: Err(InputError::DocumentsLate), facts: Err(InputError::FactsLate), ..cluster(&[]) };
    apply_to(&blind, &policy("node.zome == 'a'", "Deny")).refuses("does not compile");
    apply_to(&blind, &policy("true", "Deny"))
        .warns("admitted without a plan: the API server did not list the documents");
}

#[test]
fn a_policy_that_denies_the_present_target_is_admitted() {
    apply(&[talos("v1.12.6")], &policy("false", "Deny")).warns("Deny site/rule");
}

#[test]
fn a_denied_bump_is_refused_and_names_its_rule() {
    let stored = [talos("v1.11.6"), policy("step.to < 'v1.12.0'", "Deny")];
    apply(&stored, &talos("v1.12.6")).refuses("site/rule (cp-1, cp-2, cp-3");
    apply(&stored, &talos("v1.11.7")).warns("Allowed: the first step can start now. 4 steps on 4 nodes");
    apply(&stored, &talos("next")).refuses("spec.talos.version");
}

#[test]
fn what_only_holds_or_is_not_known_is_a_warning() {
    apply(&[policy("false", "Wait")], &talos("v1.12.6")).warns("Wait site/rule");
    apply(&[policy("node.labels['absent'] == 'x'", "Deny")], &talos("v1.12.6")).warns("Unknown: cannot tell");
    let blind = ReviewInputs { facts: Err(InputError::Blind("no credential".into())), ..cluster(&[]) };
    apply_to(&blind, &talos("v1.10.0")).warns("admitted without a plan: no credential");
}

#[test]
fn a_new_health_check_does_not_hide_a_denial() {
    let check = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "expr": "status.replicas > 0"}]);
    let upgrade = with(kubernetes("v1.35.2"), &["spec", "healthChecks"], check);
    apply(&[], &upgrade).refuses("builtin/talos-supports-kubernetes");
}

#[test]
fn an_edit_that_leaves_the_target_alone_is_admitted() {
    let stored = [talos("v1.10.0")];
    apply(&stored, &talos("1.10.0")).warns("builtin/no-downgrade");
    apply(&stored, &with(talos("v1.10.0"), &["spec", "parallelism"], 2.into())).warns("Denied");
    let broken = with(talos("v1.10.0"), &["spec", "policy", "timeout"], "soon".into());
    apply(&stored, &broken).warns("does not compile, which holds every upgrade");
    let stored = [policy("nonsense", "Deny")];
    apply(&stored, &annotated(stored[0].clone(), "talgate.dev/note", "x")).warns("does not compile");
}

#[test]
fn a_suspension_is_admitted_whatever_else_is_wrong() {
    let by_field = with(talos("v1.10.0"), &["spec", "suspend"], true.into());
    let by_annotation = annotated(talos("v1.10.0"), "tuppr.home-operations.com/suspend", "");
    for suspended in [&by_field, &by_annotation] {
        apply(&[], suspended).warns("Denied");
        apply(&[talos("v1.11.6")], suspended).warns("Denied");
        apply(&[talos("v1.11.6"), policy("nonsense", "Deny")], suspended).warns("UpgradePolicy/site");
    }
    let already = with(talos("v1.11.6"), &["spec", "suspend"], true.into());
    apply(&[already], &by_field).refuses("builtin/no-downgrade");
}

#[test]
fn deletions_statuses_and_finalizers_are_not_reviewed() {
    let (old, new) = (talos("v1.11.6"), talos("v1.10.0"));
    let bump = request(Some(&old), &new);
    assert!(DocumentChange::of(&bump).is_some());
    let unreviewed = [
        with(bump.clone(), &["operation"], "DELETE".into()),
        with(bump.clone(), &["subResource"], "status".into()),
        with(bump, &["object", "metadata", "deletionTimestamp"], "2026-03-04T12:00:00Z".into()),
        request(Some(&new), &with(new.clone(), &["metadata", "finalizers"], json!(["example.com/wait"]))),
        json!("junk"),
    ];
    for request in unreviewed {
        assert!(DocumentChange::of(&request).is_none(), "{request}");
    }
}

#[test]
fn two_denied_upgrades_do_not_block_each_others_repair() {
    let stored = [talos("v1.10.0"), kubernetes("v1.31.0")];
    apply(&stored, &talos("v1.11.6")).warns("Denied");
    apply(&stored, &kubernetes("v1.33.7")).warns("Denied");
    apply(&stored, &talos("v1.10.1")).refuses("builtin/no-downgrade");
}

#[test]
fn an_upgrade_is_planned_with_the_others() {
    apply(&[], &kubernetes("v1.35.2")).refuses("builtin/talos-supports-kubernetes");
    apply(&[talos("v1.12.6")], &kubernetes("v1.35.2")).warns("Allowed");
    apply(&[talos("v1.12.6")], &with(talos("v1.12.6"), &["metadata", "name"], "second".into())).refuses("one-target");
    apply(&[], &annotated(kubernetes("v1.35.2"), "talgate.dev/admission", "Warn")).warns("Denied");
}

#[test]
fn under_a_finalizer_a_deleted_upgrade_is_gone_and_a_deleted_policy_holds() {
    let deleted = |object| with(object, &["metadata", "deletionTimestamp"], "2026-03-04T11:00:00Z".into());
    let second = with(talos("v1.12.6"), &["metadata", "name"], "second".into());
    apply(&[deleted(talos("v1.12.6"))], &second).warns("Allowed");
    apply(&[deleted(talos("v1.12.6"))], &kubernetes("v1.35.2")).refuses("builtin/talos-supports-kubernetes");
    let stored = [deleted(policy("false", "Deny"))];
    apply(&stored, &talos("v1.12.6")).refuses("site/rule");
    apply(&stored, &deleted(policy("node.redy", "Deny"))).refuses("does not compile");
}

#[test]
fn a_waiver_may_come_before_what_it_names() {
    for id in ["talos/maintenance", "site/rule", "waivers/healthChecks[0]"] {
        apply(&[], &waiver(id)).warns(&format!("nothing has the id `{id}` yet"));
    }
    for id in ["builtin/no-downgrad", "waivers/rule", "rule", "builtin/etcd-quorum"] {
        apply(&[], &waiver(id)).refuses(id);
    }
    apply(&[waiver("builtin/no-downgrade")], &talos("v1.11.5")).warns("Warn builtin/no-downgrade");
    apply(&[waiver("site/rule")], &talos("v1.11.5")).refuses("builtin/no-downgrade");
}

#[test]
fn tuppr_is_held_to_what_it_would_really_do() {
    let newer = with(tuppr(talos("v1.12.6")), &["spec", "someNewField"], true.into());
    apply(&[], &newer).is_silent();
    apply(&[policy("false", "Deny")], &annotated(newer.clone(), "talgate.dev/admission", "Warn")).refuses("site/rule");
    apply(&[policy("false", "Wait")], &newer).warns("Wait (tuppr will not) site/rule");
    apply(&[], &tuppr(talos("v1.13.2"))).refuses("must stop at v1.12.");
    apply(&[talos("v1.12.6")], &tuppr(kubernetes("v1.35.2"))).refuses("builtin/talos-supports-kubernetes");
}

#[test]
fn warnings_are_single_lines_within_the_api_servers_limits() {
    let text = format!("a\nb\u{1b}[2J{}", "é".repeat(5000));
    let review = ReviewAnswer { refusal: vec![text.clone()], warnings: vec![text; 100] }.to_review("uid");
    let response = &review["response"];
    let warnings: Vec<_> = response["warnings"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    assert!(warnings[0].starts_with("talgate: a\\nb\\u{1b}[2Jé"));
    assert!(warnings.iter().all(|warning| warning.chars().count() <= 256 && !warning.contains(char::is_control)));
    assert!(warnings.concat().chars().count() <= 4096);
    assert_eq!(warnings.last(), Some(&"talgate: and 89 more; `talgate plan` lists them all"));
    assert!(!response["status"]["message"].as_str().unwrap().contains(char::is_control));
    assert_eq!(response["allowed"], false);
}

#[test]
fn a_new_schematic_or_reboot_is_refused_as_a_new_version_is() {
    let asking = |field, value: &str| with(talos("v1.11.7"), &["spec", "talos", field], value.into());
    let stored = [talos("v1.11.7")];
    apply(&stored, &asking("schematic", "zfs")).refuses("not the id of a schematic");
    apply(&stored, &asking("rebootAfter", "tomorrow")).refuses("does not compile");
    let image = asking("schematic", &"b".repeat(64));
    apply(&[talos("v1.11.7"), policy("step.schematic == ''", "Deny")], &image).refuses("site/rule");
    apply(&[image, policy("false", "Deny")], &talos("v1.11.7")).warns("Denied");
}
