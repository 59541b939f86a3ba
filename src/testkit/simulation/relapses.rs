//! Faults that talgate once had, put back around its ports, so that none needs a switch in the controller.

use super::safeguard::Safeguard;
use super::site::Site;
use super::wishes::{Kind, Wishes};
use crate::api::{Fact, Run};
use crate::controller::model::view::View;
use crate::testkit::memory::{Cluster, Node};

/// The documents as the controller gets them. It got `before` last.
pub fn documents(mut wishes: Wishes, before: &Wishes, run: Option<&Run>) -> Wishes {
    if Safeguard::DeletionTimestamp.is_removed() {
        wishes.upgrades.iter_mut().for_each(|upgrade| upgrade.deleting = false);
    }
    if Safeguard::Limits.is_removed() {
        wishes.policy.limit = None;
        wishes.tidy();
    }
    if Safeguard::Follows.is_removed() {
        wishes.follows = None;
    }
    if Safeguard::ProtectedPods.is_removed() {
        wishes.policy.protects_jobs = None;
    }
    // The length is the one that the step began with.
    if Safeguard::PresentSoak.is_removed() && run.is_some_and(Run::is_open) {
        if let Some((new, old)) = wishes.policy.canary.as_mut().zip(before.policy.canary) {
            new.soak = old.soak;
        }
        wishes.tidy();
    }
    wishes
}

pub fn view(mut view: View, wishes: &Wishes, run: Option<&Run>) -> View {
    for step in run.iter().flat_map(|run| &run.failed).map(|failed| &failed.entry) {
        let kind = Kind::of(step.step.kind);
        // A node's target is taken from the first upgrade by name, so the failure seems to be of an old target.
        let first = wishes.live().filter(|upgrade| upgrade.kind == kind).min_by_key(|upgrade| upgrade.name);
        if Safeguard::OneOwner.is_removed() && first.is_some_and(|upgrade| upgrade.target != step.target) {
            let mark = step.step.started_at.to_string();
            view.subjects.iter_mut().for_each(|subject| _ = subject.resets.insert(mark.clone()));
        }
        // Only its own upgrade can ask for a retry.
        if Safeguard::FailureOfTheRun.is_removed() && wishes.find(kind, &step.step.upgrade).is_none() {
            view.subjects.iter_mut().for_each(|subject| subject.resets.clear());
        }
    }
    if Safeguard::UnknownQuery.is_removed() {
        view.facts.queries.iter_mut().filter(|it| it.unknown.is_some()).for_each(|it| *it = Site::default().errors());
    }
    // The planner does not ask where the pods would go.
    if Safeguard::OneDrain.is_removed() {
        view.facts.nodes.iter_mut().for_each(|node| std::sync::Arc::make_mut(node).cordoned = Fact::Known(false));
    }
    view
}

/// The executor asks for itself where the pods would go, and leaves them if it finds no place.
pub fn kubernetes<T>(cluster: &mut Cluster, site: &Site, serve: impl FnOnce(&mut Cluster) -> T) -> T {
    let is_open = |node: &Node| !node.state.cordoned && !site.is_tainted(&node.state.name);
    if !Safeguard::OneDrain.is_removed() || cluster.nodes.values().any(is_open) {
        return serve(cluster);
    }
    let pods: Vec<_> = cluster.nodes.values_mut().map(|node| std::mem::take(&mut node.pods)).collect();
    let reply = serve(cluster);
    cluster.nodes.values_mut().zip(pods).for_each(|(node, pods)| node.pods = pods);
    reply
}
