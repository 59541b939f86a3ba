//! What becomes of a failed step, by what is wanted of its node now.

use crate::api::{Call, Fact, FailureReason, Goal, JournalEntry, Node, Progress};
use crate::facts::image::is_same_schematic;
use crate::facts::{Desired, version_of};
use crate::policy::Program;

/// `None`: the node is planned anew.
pub fn after_retry(entry: &JournalEntry, node: &Node, program: &Program) -> Option<Progress> {
    let desired = desired(entry, node, program);
    let is_wanted = desired.as_ref().is_some_and(|desired| {
        let is_hop = desired.version.known() == Some(&entry.step.to);
        is_same_wish(entry, desired) || (is_hop && has_same_image(entry, desired))
    });
    if !is_wanted && may_hide_an_install(entry, node) {
        return entry.progress.retried_unwanted();
    }
    // A node that is silent may come back changed, and would then count as up to date unseen.
    let may_have_arrived = has_arrived(entry, node).unwrap_or(!came_back(entry));
    entry.progress.retried(may_have_arrived && desired.is_some_and(|desired| is_same_wish(entry, &desired)))
}

/// Whether something else is wanted of the node, and the failure has left nothing that a person must look at.
pub fn is_superseded(entry: &JournalEntry, node: &Node, program: &Program) -> bool {
    let booted = entry.progress.failure.as_ref().is_some_and(|failure| !failure.unbooted);
    let harmless = booted && !came_back(entry) && !may_hide_an_install(entry, node);
    let is_other = desired(entry, node, program).is_some_and(|desired| !is_same_wish(entry, &desired));
    harmless && node.ready == Fact::Known(true) && is_other
}

/// None unless the node has one upgrade, and its target is known.
fn desired(entry: &JournalEntry, node: &Node, program: &Program) -> Option<Desired> {
    Some(program.owner(node, entry.step.kind)?.desired(node)).filter(|desired| desired.version.known().is_some())
}

fn is_same_wish(entry: &JournalEntry, desired: &Desired) -> bool {
    let goal_stands = match entry.step.goal {
        Goal::Version | Goal::Image => has_same_image(entry, desired),
        Goal::Reboot => desired.reboot_after.is_some(),
    };
    desired.version.known() == Some(&entry.target) && goal_stands
}

/// A schematic that cannot be read, as from a node that is down, has not been taken back.
fn has_same_image(entry: &JournalEntry, desired: &Desired) -> bool {
    entry.step.schematic.is_none() || desired.schematic.known().is_none_or(|wanted| *wanted == entry.step.schematic)
}

/// Whether the facts show the step's change. None if they do not tell.
fn has_arrived(entry: &JournalEntry, node: &Node) -> Option<bool> {
    let step = &entry.step;
    match step.goal {
        Goal::Version | Goal::Image => {
            let has_version = *version_of(node, step.kind).known()? == step.to;
            let Some(wanted) = step.schematic.as_ref().filter(|_| has_version) else { return Some(has_version) };
            Some(is_same_schematic(node.schematic.known()?, wanted))
        }
        // The step itself compares the boot ids.
        Goal::Reboot => {
            Some(entry.progress.call != Call::NotMade && node.talos.known().is_none_or(|it| *it == step.to))
        }
    }
}

/// Whether the node's next boot may start an image that the facts do not show.
fn may_hide_an_install(entry: &JournalEntry, node: &Node) -> bool {
    let JournalEntry { step, progress, .. } = entry;
    step.kind.reboots() && step.goal.installs() && progress.may_boot_another() && has_arrived(entry, node) != Some(true)
}

/// Whether the step failed because the node booted its old image.
fn came_back(entry: &JournalEntry) -> bool {
    let reason = entry.progress.failure.as_ref().map(|failure| failure.reason);
    matches!(reason, Some(FailureReason::RolledBack | FailureReason::InstallUnconfirmed))
}
