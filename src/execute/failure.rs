//! How a step fails, and the way out.

use super::NodeState;
use super::interrupt::Interrupt;
use super::step::StepRunner;
use crate::api::time::format_duration;
use crate::api::{Call, Failure, FailureReason, Phase, Version};

impl StepRunner<'_> {
    /// `what` continues the node's name and a colon.
    pub fn fail(&mut self, reason: FailureReason, what: &str) {
        let wrote_nothing = match reason {
            FailureReason::InstallFailed => self.progress.phase != Phase::Installed,
            // Only `MachineService.Upgrade` is repeated, and so refused after a lost call. It leaves nothing unbooted.
            FailureReason::StageUnsupported | FailureReason::UpgradeRefused | FailureReason::PullFailed => true,
            _ => false,
        };
        let unbooted = self.step.kind.reboots()
            && self.step.goal.installs()
            && self.progress.call != Call::NotMade
            && !self.cache.rebooted
            && !wrote_nothing;
        let warning = match unbooted && reason != FailureReason::OtherBootEntry {
            true => format!(" It may hold {} unbooted, which any reboot would start.", self.wanted()),
            false => String::new(),
        };
        let (node, what) = (&self.step.node, what.trim_end_matches('.'));
        let message = format!("{node}: {what}.{warning} {} Then run `talgate retry`.", self.way_out(reason));
        (self.progress.waiting_for, self.progress.held_by) = (None, None);
        self.progress.failure = Some(Failure { reason, message, unbooted });
    }

    pub fn time_out(&mut self, reason: FailureReason, what: &str) {
        self.fail(reason, &format!("waited {} for {what}", format_duration(self.limit())));
    }

    /// A failure begins with the name of the step's own node, so it names only another.
    pub fn elsewhere(&self, node: &NodeState) -> String {
        if node.name == self.step.node { String::new() } else { format!(" on {}", node.name) }
    }

    /// Only a journal that was edited by hand has a step in a phase that is not its own. The step times out.
    pub fn damaged(&self) -> Interrupt {
        Interrupt::wait(format!("the journal to be mended (this step has no phase {})", self.progress.phase))
    }

    /// A node that we have changed may register again.
    pub fn node_gone(&self) -> Interrupt {
        match self.progress.call {
            Call::NotMade => Interrupt::Failed(FailureReason::NodeGone, "the Node was deleted".into()),
            _ => Interrupt::Wait(FailureReason::NodeGone, "the Node, which was deleted, to register again".into()),
        }
    }

    /// Whether the node was changed and has not been seen running since. It then keeps our marks.
    pub fn keeps_marks(&self, failure: &Failure) -> bool {
        use FailureReason::*;
        let runs = match failure.reason {
            InstallFailed | InstallUnconfirmed | RolledBack | OtherBootEntry => true,
            UnexpectedVersion | ManifestsFailed => true,
            // A Talos step patches only once its node is healthy.
            ConfigPending | ConfigUnpatchable | ConfigRefused => {
                self.step.kind.reboots() && self.progress.phase == Phase::Verifying
            }
            _ => false,
        };
        failure.unbooted || (self.progress.call != Call::NotMade && !runs)
    }

    /// What the node ran before the step, in a message.
    fn before(&self) -> String {
        if self.step.from == self.step.to { "the old image".to_owned() } else { self.step.from.to_string() }
    }

    /// The default boot entry, if it was seen to be another than the version that the step started from.
    fn other_default(&self) -> Option<&Version> {
        self.cache.default_entry.as_ref().filter(|default| **default != self.step.from)
    }

    /// `talosctl rollback` switches to the entry that is not the default, whatever is in it. So it is advised only when
    /// the default is known to be the wrong one.
    fn way_back(&self) -> String {
        match self.other_default() {
            Some(_) => "run `talosctl rollback`, which also reboots".to_owned(),
            None => format!("reboot the node, and run `talosctl rollback` only if it comes up on {}", self.wanted()),
        }
    }

    /// For a node that came back on its old version.
    fn next_boot(&self, cause: &str) -> String {
        let (from, to) = (self.before(), self.wanted());
        match (self.other_default(), &self.cache.default_entry) {
            (Some(default), _) => format!(
                "Its default boot entry is still {default}, as after a choice in the boot menu, so any reboot starts \
                 that. To go on, reboot the node. To stay on {from}, take the target back and {}.",
                self.way_back()
            ),
            (None, Some(_)) => format!("{cause} Its default boot entry is {from}, so there is nothing to roll back."),
            (None, None) => format!(
                "{cause} If somebody chose {from} in the boot menu instead, {to} is still the default, which this \
                 bootloader does not show: only then run `talosctl rollback`."
            ),
        }
    }

    fn way_out(&self, reason: FailureReason) -> String {
        let (from, to) = (self.before(), self.wanted());
        let advice = match reason {
            FailureReason::NodeGone => "Bring the machine back, or make sure that it is gone for good.",
            FailureReason::UnexpectedVersion => "Find out what else changes this node.",
            FailureReason::StageUnsupported => "Remove policy.stage.",
            FailureReason::PullFailed => "Check the version, the image's name, and the node's access to the registry.",
            FailureReason::DrainTimedOut if self.progress.phase != Phase::Draining => {
                "It came after the drain. Make room in the PodDisruptionBudget, raise policy.timeout, or set \
                 drain.disableEviction."
            }
            FailureReason::DrainTimedOut => {
                "Make room in the PodDisruptionBudget, raise policy.drainTimeout, or set drain.disableEviction."
            }
            FailureReason::VolumesAttached => {
                "Check the CSI driver and `kubectl get volumeattachments`, or set policy.volumeDetachTimeout."
            }
            FailureReason::UpgradeRefused => {
                "Nothing was installed. Mend the cause; policy.force skips Talos's own etcd check, which two members \
                 never pass."
            }
            FailureReason::InstallFailed if self.progress.phase == Phase::Installed => {
                return format!(
                    "See `talosctl logs machined` for the cause. A retry reboots the node while {to} is wanted, since \
                     a second install could overwrite the boot image of the running version. To stay on {from} \
                     instead, take the target back and {}.",
                    self.way_back()
                );
            }
            FailureReason::OtherBootEntry if self.progress.unwanted => {
                return format!(
                    "{to} is no longer its target, so talgate does not reboot it. To go on to {to}, restore the \
                     target. To stay on {from}, {}.",
                    self.way_back()
                );
            }
            FailureReason::OtherBootEntry if !self.step.goal.installs() => {
                "A reboot would start that version with no rule asked. Reboot the node into it yourself, or make the \
                 running one the default with `talosctl rollback`, which also reboots."
            }
            FailureReason::OtherBootEntry => {
                "An install would overwrite the boot image of the running version. Reboot the node into the other one, \
                 or make the running one the default with `talosctl rollback`, which also reboots."
            }
            FailureReason::InstallFailed => "The old version still runs. See `talosctl logs machined` for the cause.",
            FailureReason::QuorumAtRisk => "Mend etcd; see `talosctl etcd status`.",
            FailureReason::RolledBack => {
                return self.next_boot(
                    "Unless somebody rolled it back, the installer failed or the new version did not boot: see the \
                     console and `talosctl dmesg`.",
                );
            }
            FailureReason::InstallUnconfirmed => {
                return self.next_boot(
                    "The call that installs got no reply, so either it never arrived or the new version did not boot: \
                     see the console and `talosctl dmesg`.",
                );
            }
            FailureReason::ConfigPending => "`talosctl get mc` shows the node's configs.",
            FailureReason::ConfigUnpatchable => "Nothing was sent. Write the image as a plain value of its own.",
            FailureReason::ConfigRefused => {
                "To see Talos's own words, make the change with `talosctl patch mc --dry-run`."
            }
            FailureReason::ComponentUnhealthy => {
                return format!(
                    "Read its log (`talosctl containers -k` and `talosctl logs -k`, or `talosctl logs kubelet`), and \
                     mend its flags or set its image back to {from} with `talosctl edit mc`."
                );
            }
            FailureReason::ManifestsFailed => {
                "`talosctl upgrade-k8s --dry-run` shows what is left to apply. Update or delete a kube-proxy that is \
                 not Talos's own."
            }
            FailureReason::WithdrawnTwice => "Mend what the check names.",
            FailureReason::TimedOut if self.step.kind.reboots() => {
                "See the console and `talosctl dmesg`; `talosctl rollback` boots the previous version."
            }
            FailureReason::TimedOut => "See `talosctl services` and `talosctl dmesg`.",
        };
        advice.to_owned()
    }
}
