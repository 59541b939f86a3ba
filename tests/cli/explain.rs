//! `talgate explain`.

use crate::support::{Output, Workspace};

const DOCUMENTS: &str = r#"
apiVersion: talgate.dev/v1alpha1
kind: TalosUpgrade
metadata: {name: talos}
spec: {talos: {version: v1.12.6}, nodeSelector: {matchExpressions: [{key: out, operator: DoesNotExist}]}}
---
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata: {name: p}
spec:
  rules:
    - {name: recent, require: node.talos.patch > 1 && step.reboots, otherwise: Wait}
    - {name: zoned, match: node.zone == "z", require: node.ready}
  stages:
    - {name: first, match: node.zone == "z", soak: 1h}
"#;
const FACTS: &str = "
nodes:
  - {name: a, talos: v1.12.2, kubelet: v1.34.1}
  - {name: b, talos: v1.12.1, kubelet: v1.34.1}
  - {name: c, talos: v1.12.2, kubelet: v1.34.1, labels: {topology.kubernetes.io/zone: z}}
  - {name: d, talos: v1.12.2, kubelet: v1.34.1, labels: {out: x}}
";

fn explain(args: &[&str]) -> Output {
    let workspace = Workspace::new().file("p.yaml", DOCUMENTS).file("facts.yaml", FACTS);
    workspace.run(&[&["explain", "p.yaml", "--facts=facts.yaml", "--now=2026-03-04T12:00:00Z"], args].concat())
}

#[test]
fn shows_the_values_that_hold_a_node() {
    explain(&["--node=b"])
        .exits(0)
        .says("Held")
        .says("p/recent (Wait) at p.yaml:12:")
        .says("node.talos.patch > 1  → false");
}

#[test]
fn shows_what_places_a_node() {
    explain(&["--node=c"])
        .exits(0)
        .says("Number 1 of 3 in its pass, in the stage p/first.")
        .says(r#"node.zone  → "z""#);
    explain(&["--node=a"]).exits(0).says("Its wave waits for p/first.");
    explain(&["--node=d"]).exits(0).says("TalosUpgrade talos does not select it");
}

#[test]
fn for_a_rule_picks_a_node_that_it_failed_for_or_matched() {
    explain(&["--rule=p/recent"]).exits(0).says("Wait for b").says("\nb, a worker");
    explain(&["--rule=p/zoned"]).exits(0).says("\nc, a worker").says("require: node.ready  → true");
    explain(&["--rule=p/recent", "--node=a"]).exits(0).says("node.talos.patch > 1  → true");
}

#[test]
fn refuses_a_subject_that_does_not_exist() {
    explain(&[]).exits(2).says("--node");
    explain(&["--rule=recent"]).exits(2).says("did you mean `p/recent`?");
    explain(&["--node=nobody"]).exits(2).says("the nodes are a, b, c, d");
}

#[test]
fn says_what_is_doubtful_about_the_facts() {
    let explain =
        |facts| Workspace::new().file("p.yaml", DOCUMENTS).pipe(facts, &["explain", "p.yaml", "--facts=-", "--node=a"]);
    explain("nodes: [{name: a, talos: v1.12.2, apiServer: v1.34.1}]").exits(0).says("Planned as workers despite");
    explain("nodes: []").exits(2).says("no nodes at all");
}

#[test]
fn a_rule_on_the_clock_is_shown_at_a_time_when_it_holds_the_node() {
    let policy = "{windows: [{name: w, start: '0 22 * * *', duration: 2h}],
      rules: [{name: r, require: now.getHours() != 22, otherwise: Wait}]}";
    let documents = format!("{}\n---\n{}", crate::reports::talos("v1.12.6", ""), crate::reports::policy(policy));
    let workspace = Workspace::new().file("p.yaml", documents).file("facts.yaml", FACTS);
    let output = workspace.run(&["explain", "p.yaml", "--facts=facts.yaml", "--now=2026-03-04T12:00:00Z", "--node=a"]);
    output.exits(0).says("Held: Wed 2026-03-04 22:00").says("now.getHours() != 22  → false");
}
