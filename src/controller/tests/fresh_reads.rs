//! What is read afresh before the controller acts, and when a permit's own reads will do.

use chrono::TimeDelta;
use serde_json::json;

use super::Rig;
use crate::api::{DOCUMENT_KINDS, Fact, FailureReason};
use crate::controller::model::basis::Basis;
use crate::controller::model::external::Tuppr;
use crate::controller::model::refresh::{Extent, Refresh};
use crate::controller::model::view::View;
use crate::plan::Checkpoint;

/// Whether the machines, the control planes, the components and the runs are read.
fn extent(rig: &Rig, node: &str, checkpoint: Option<Checkpoint>) -> [bool; 4] {
    let refresh = Refresh { nodes: [node.to_owned()].into(), checkpoint, runs: checkpoint.is_none() };
    let Extent { machines, control_planes, components, runs, .. } =
        refresh.extent(rig.view().program.as_deref().ok(), |name| name == "cp-1");
    [machines, control_planes, components, runs]
}

#[test]
fn the_control_planes_are_read_for_one_of_them_and_for_any_expression_that_reads_other_nodes() {
    let mut rig = Rig::with_control_plane(1);
    assert_eq!(extent(&rig, "w-1", None), [true, false, false, true]);
    assert_eq!(extent(&rig, "w-1", Some(Checkpoint::BeforeInstall)), [true, false, false, false]);
    assert_eq!(extent(&rig, "cp-1", Some(Checkpoint::BeforeReboot)), [false, true, true, false]);
    rig.apply("KubernetesUpgrade", "k", json!({"kubernetes": {"version": "v1.34.1"}}));
    assert_eq!(extent(&rig, "w-1", None), [true, false, true, true]);

    let reads = "cluster.controlPlanes.all(n, n.etcd.healthy)";
    for policy in [
        json!({"rules": [{"name": "a", "require": reads}]}),
        json!({"stages": [{"name": "a", "match": reads}]}),
        json!({"stages": [{"name": "a", "require": reads}]}),
        json!({"order": [{"by": reads}]}),
        json!({"budgets": [{"name": "a", "groupBy": reads, "maxUnavailable": 1}]}),
        json!({"windows": [{"name": "a", "match": reads, "start": "0 0 * * *", "duration": "1h"}]}),
        json!({"rules": [{"name": "a", "require": "does not compile"}]}),
    ] {
        rig.policy(policy.clone());
        assert!(extent(&rig, "w-1", None)[1], "{policy}");
    }
    rig.policy(json!({"rules": [{"name": "a", "require": "node.ready"}]}));
    assert!(!extent(&rig, "w-1", None)[1]);
}

#[test]
fn only_the_check_before_a_reboot_leaves_any_documents_to_the_watch() {
    let kinds = |checkpoint| {
        let extent = Refresh { nodes: ["w-1".to_owned()].into(), checkpoint, runs: checkpoint.is_none() }
            .extent(None, |_| false);
        DOCUMENT_KINDS.map(|(kind, _)| kind).into_iter().filter(|kind| extent.reads_documents(kind)).collect::<Vec<_>>()
    };
    assert_eq!(kinds(Some(Checkpoint::BeforeReboot)), ["TalosUpgrade", "UpgradePolicy"]);
    assert_eq!([None, Some(Checkpoint::BeforeInstall)].map(|checkpoint| kinds(checkpoint).len()), [4, 4]);
}

#[test]
fn a_permit_stands_for_the_next_check_only_at_once_and_if_nothing_has_changed() {
    let permitted = || {
        let mut rig = Rig::new(2);
        rig.facts.resources.push(json!({"kind": "Pod"}).into());
        assert_eq!(rig.starts(), "w-1");
        (Basis { looked_at: rig.now, view: rig.view(), run: rig.run.clone() }, rig)
    };
    let stands_after = |change: fn(&mut Rig)| {
        let (basis, mut rig) = permitted();
        change(&mut rig);
        // The rig compiles anew for each view.
        basis.is_unchanged(&View { program: basis.view.program.clone(), ..rig.view() }, &rig.run)
    };
    assert!(stands_after(|rig| rig.node("w-2").ready = Fact::Known(true)));
    let changes: [fn(&mut Rig); 7] = [
        |rig| rig.node("w-2").ready = Fact::Known(false),
        |rig| drop(rig.facts.nodes.pop()),
        |rig| rig.facts.resources[0] = json!({"kind": "Job"}).into(),
        |rig| rig.facts.followers = Fact::unknown("forbidden"),
        |rig| rig.external.tuppr = Some(Tuppr::InProgress("a".into())),
        |rig| rig.run.done += 1,
        |rig| {
            rig.fail("w-1", FailureReason::TimedOut, false);
            rig.decide();
        },
    ];
    assert_eq!(changes.map(stands_after), [false; 7]);

    let (basis, rig) = permitted();
    assert!(!basis.is_unchanged(&rig.view(), &rig.run), "other documents");
    let is_recent = |milliseconds| basis.is_recent(rig.now + TimeDelta::milliseconds(milliseconds));
    assert_eq!([-1, 0, 499, 500].map(is_recent), [false, true, true, false]);
}
