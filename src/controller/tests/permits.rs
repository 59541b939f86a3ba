//! What a permit tells the step.

use super::*;
use crate::api::RunPhase;
use crate::plan::Grant;

fn grant(rig: &mut Rig) -> Grant {
    rig.decide().permits[0].grant().clone()
}

#[test]
fn only_a_control_plane_records_an_api_server_that_must_stay() {
    assert_eq!(grant(&mut Rig::with_control_plane(1)).step.api_server, None);
    let mut rig = Rig::with_control_plane(1);
    (rig.node("cp-1").talos, rig.node("w-1").talos) = (rig.node("w-1").talos.clone(), rig.node("cp-1").talos.clone());
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/approved": "v1.12.6"});
    assert_eq!(grant(&mut rig).step.api_server, "v1.34.1".parse().ok());

    let mut rig = Rig::with_control_plane(1);
    rig.objects.clear();
    rig.apply("KubernetesUpgrade", "k8s", json!({"kubernetes": {"version": "v1.34.2"}}));
    let step = grant(&mut rig).step;
    assert_eq!((step.kind, step.api_server), (StepKind::ControlPlane, None));
}

#[test]
fn an_install_passes_kernel_args_only_if_the_node_has_some() {
    for has_some in [false, true] {
        let mut rig = Rig::with_control_plane(1);
        rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.11.6"}}));
        for name in ["w-1", "cp-1"] {
            rig.node(name).talos = Fact::Known(if name == "w-1" { "v1.11.5" } else { "v1.11.6" }.parse().unwrap());
        }
        rig.node("w-1").uses_kernel_args = Fact::Known(has_some);
        let grant = grant(&mut rig);
        assert_eq!((grant.passes_kernel_args, grant.records_image), (has_some, false));
    }
}

#[test]
fn images_are_pulled_ahead_only_for_upgrades_that_ask_and_are_not_suspended() {
    for (other, nodes) in [
        (json!({}), &["w-1", "w-2"][..]),
        (json!({"suspend": true}), &["w-1"]),
        (json!({"talos": {"version": "v1.12.6", "prePull": false}}), &["w-1"]),
    ] {
        let mut rig = Rig::new(2);
        for (node, upgrade) in [("w-1", "talos"), ("w-2", "z")] {
            rig.node(node).labels = Arc::new([("of", upgrade)].into_iter().collect());
            let spec = json!({"talos": {"version": "v1.12.6"}, "nodeSelector": {"matchLabels": {"of": upgrade}}});
            rig.apply("TalosUpgrade", upgrade, spec);
        }
        rig.objects.get_mut("z").unwrap()["spec"].as_object_mut().unwrap().extend(other.as_object().unwrap().clone());
        assert_eq!(Vec::from_iter(grant(&mut rig).pass_images.iter().map(|(node, _)| node.as_str())), nodes, "{other}");
    }
}

#[test]
fn a_warn_rule_on_a_fact_that_is_absent_gives_no_permit_unless_it_only_audits() {
    for (mode, starts) in [("Enforce", ""), ("Audit", "w-1")] {
        let mut rig = Rig::new(1);
        let rule = json!({"name": "r", "require": "node.bootedAt < now", "otherwise": "Warn"});
        rig.policy(json!({"mode": mode, "rules": [rule]}));
        assert_eq!(rig.starts(), starts, "{mode}");
    }
}

#[test]
fn a_run_in_which_no_step_was_done_has_not_succeeded() {
    let mut rig = Rig::new(1);
    assert_eq!(rig.starts(), "w-1");
    rig.end("w-1", Outcome::Withdrawn(Vec::new()));
    rig.node("w-1").talos = Fact::Known("v1.12.6".parse().unwrap());
    rig.decide();
    assert_eq!(rig.run.phase, RunPhase::Abandoned);
}

#[test]
fn a_reboot_without_a_drain_still_tells_of_protected_pods() {
    let mut rig = Rig::new(1);
    rig.upgrade()["spec"]["policy"] = json!({"nodrain": true});
    rig.policy(json!({"protectedPods": [{"name": "jobs", "namespace": "ci"}]}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "build", "namespace": "ci"},
        "spec": {"nodeName": "w-1"}, "status": {"phase": "Running"}});
    rig.facts.resources.push(serde_json::from_value(pod).unwrap());
    let plan = crate::controller::decide::dry_run(Run::default(), &rig.view(), rig.now).plan.unwrap();
    assert!(plan.all_findings().any(|finding| finding.rule == "p/jobs" && finding.message.contains("build")));
}
