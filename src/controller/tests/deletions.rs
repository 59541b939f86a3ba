//! What is left when documents are deleted.

use serde_json::json;

use super::Rig;
use crate::api::FailureReason;
use crate::controller::failures;

impl Rig {
    fn delete_under_finalizer(&mut self, name: &str) {
        self.objects.get_mut(name).unwrap()["metadata"]["deletionTimestamp"] = "2027-03-01T11:00:00Z".into();
    }

    pub(super) fn reset(&mut self, name: &str, value: &str) {
        let run = json!({"kind": "UpgradeRun", "metadata": {"name": name}});
        self.objects.entry(name.to_owned()).or_insert(run)["metadata"]["annotations"] =
            json!({"talgate.dev/reset": value});
    }

    pub(super) fn left_behind(&mut self) -> Vec<String> {
        self.decide();
        failures(&self.run).filter_map(|failure| failure.without_upgrade(&self.view().subjects)).collect()
    }

    pub(super) fn failed() -> Self {
        let mut rig = Self::new(1);
        rig.decide();
        rig.reset("run-000001", "from before");
        rig.fail("w-1", FailureReason::PullFailed, false);
        rig.decide();
        rig
    }
}

#[test]
fn an_upgrade_under_a_finalizer_starts_nothing_and_claims_no_progress() {
    let mut rig = Rig::new(2);
    rig.policy(json!({"rules": [{"name": "r", "require": "false", "otherwise": "Wait"}]}));
    assert!(rig.status("talos").progress.is_some());
    rig.policy(json!({}));
    rig.delete_under_finalizer("talos");
    assert_eq!(rig.starts(), "");
    let status = rig.status("talos");
    assert_eq!((status.reason(), &status.progress), (Some("Deleted"), &None));
    assert!(status.conditions.iter().all(|condition| condition.status == "False"));
    assert_eq!(rig.status("p").reason(), Some("Idle"));

    // Neither its target nor a mistake in it stands in the way of the next.
    rig.upgrade()["spec"]["parallelism"] = "many".into();
    rig.apply("TalosUpgrade", "next", json!({"talos": {"version": "v1.12.7"}}));
    assert_eq!(rig.starts(), "w-1");
}

#[test]
fn a_policy_under_a_finalizer_still_holds() {
    let mut rig = Rig::new(1);
    rig.policy(json!({"rules": [{"name": "r", "require": "false"}]}));
    rig.delete_under_finalizer("p");
    assert_eq!((rig.status("talos").reason(), rig.status("p").reason()), (Some("Denied"), Some("Active")));
}

#[test]
fn a_failure_outlives_its_upgrade_until_the_run_gets_a_new_reset() {
    let deletions: [fn(&mut Rig); 2] =
        [|rig| drop(rig.objects.remove("talos")), |rig| rig.delete_under_finalizer("talos")];
    for delete in deletions {
        let mut rig = Rig::failed();
        assert_eq!(rig.left_behind(), [""; 0]);
        delete(&mut rig);
        let [message] = &rig.left_behind()[..] else { panic!("{:?}", rig.run) };
        assert!(message.contains("`talgate retry`") && message.contains("of w-1"), "{message}");
        rig.reset("run-000001", "new");
        assert_eq!(rig.decide().releases, ["w-1"]);
        assert!(rig.run.failed.is_empty() && !rig.run.is_open());
    }
}

#[test]
fn a_reset_on_another_upgrade_counts_only_if_it_comes_after_the_deletion() {
    let mut rig = Rig::failed();
    rig.apply("KubernetesUpgrade", "other", json!({"kubernetes": {"version": "v1.34.1"}}));
    rig.reset("other", "1");
    rig.decide();
    rig.objects.remove("talos");
    assert_eq!(rig.left_behind().len(), 1);
    rig.reset("other", "2");
    assert_eq!(rig.decide().releases, ["w-1"]);
}
