//! When each of an upgrade's present targets was first seen.

use crate::api::RequestedTarget;
use crate::api::time::Time;
use crate::controller::model::subject::Subject;
use crate::controller::model::view::View;

/// Annotations could name one for each node. Any beyond these counts as requested just now.
const MOST_TARGETS: usize = 100;

/// While the documents or the nodes cannot be read, what was recorded stands.
pub fn of(subject: &Subject, view: &View, now: Time) -> Vec<RequestedTarget> {
    let before = &subject.status.requested;
    let mut upgrades = view.program.iter().filter(|_| view.blind.is_none()).flat_map(|program| &program.upgrades);
    let Some(upgrade) = upgrades.find(|it| it.kind() == subject.kind && *it.name == subject.name) else {
        return before.clone();
    };
    let requested = |target| {
        let at = before.iter().find(|it| it.target == target).map_or(now, |it| it.at);
        RequestedTarget { target, at }
    };
    upgrade.targets(&view.facts.nodes).into_iter().take(MOST_TARGETS).map(requested).collect()
}
