//! Changes to what several documents decide together: the catalog and the estimates.

use std::collections::BTreeSet;

use super::Direction::{Changed, Looser, Stricter};
use super::change::Log;
use super::{Change, Side};
use crate::api::{Minor, StepKind, Version};

pub(super) fn compare(changes: &mut Vec<Change>, base: Side<'_>, head: Side<'_>) {
    estimates(changes, base, head);
    let (old, new) = (&base.program.catalog, &head.program.catalog);
    for line in old.talos.keys().chain(new.talos.keys()).collect::<BTreeSet<_>>() {
        let log = &mut entry(changes, head, "talos", *line);
        let (before, after) = (old.talos.get(line), new.talos.get(line));
        latest(log, before.and_then(|it| it.latest.as_ref()), after.and_then(|it| it.latest.as_ref()));
        let [was, is] = [before, after].map(|it| it.and_then(|it| it.leave_from.as_ref()));
        if was != is {
            let (direction, than) = if is < was { (Looser, "an earlier") } else { (Stricter, "only a later") };
            let message = format!("A control plane may leave this minor from {than} patch.");
            log.edit(direction, "leaveFrom", message, was.map(Version::to_string), is.map(Version::to_string));
        }
        let (direction, message) = match (before, after) {
            (Some(was), Some(is)) if is.min < was.min || is.max > was.max => (Looser, "more"),
            (Some(was), Some(is)) if (is.min, is.max) != (was.min, was.max) => (Stricter, "fewer"),
            (None, Some(_)) => (Changed, "these"),
            _ => continue,
        };
        let [before, after] = [before, after].map(|it| it.map(|it| format!("{} to {}", it.min, it.max)));
        log.edit(direction, "kubernetes", format!("It is said to support {message} Kubernetes minors."), before, after);
    }
    for line in old.kubernetes.keys().chain(new.kubernetes.keys()).collect::<BTreeSet<_>>() {
        latest(&mut entry(changes, head, "kubernetes", *line), old.kubernetes.get(line), new.kubernetes.get(line));
    }
}

/// The log of one minor, at the entry that states it.
fn entry<'a>(changes: &'a mut Vec<Change>, head: Side<'a>, list: &str, line: Minor) -> Log<'a> {
    let stated = head.documents.catalogs.iter().filter_map(|catalog| {
        let versions: Vec<_> = match list {
            "talos" => catalog.spec.talos.iter().map(|release| &release.latest).collect(),
            _ => catalog.spec.kubernetes.iter().map(|release| &release.latest).collect(),
        };
        Some((catalog, versions.iter().rposition(|text| text.parse::<Version>().is_ok_and(|it| it.line() == line))?))
    });
    let stated = stated.max_by_key(|(catalog, _)| &catalog.name);
    let path = stated.map_or(String::new(), |(_, index)| format!("spec.{list}[{index}]"));
    Log { changes, subject: format!("catalog/{list}-{line}"), origin: stated.map(|(it, _)| &it.origin), path }
}

fn latest(log: &mut Log<'_>, before: Option<&Version>, after: Option<&Version>) {
    let [before, after] = [before, after].map(|version| version.map(ToString::to_string));
    log.text("latest", before.as_deref(), after.as_deref());
}

/// A shorter estimate lets a step start nearer to the end of a window or the start of a freeze.
fn estimates(changes: &mut Vec<Change>, base: Side<'_>, head: Side<'_>) {
    for (kind, field) in
        [(StepKind::Talos, "talos"), (StepKind::ControlPlane, "controlPlane"), (StepKind::Kubelet, "kubelet")]
    {
        let edited = head.documents.policies.iter().find(|new| {
            let old = base.documents.policies.iter().find(|old| old.name == new.name);
            old.map(|old| old.spec.estimates.clone()).unwrap_or_default() != new.spec.estimates
        });
        let (origin, path) = (edited.map(|policy| &policy.origin), "spec.estimates".to_owned());
        let mut log = Log { changes, subject: format!("estimates.{field}"), origin, path };
        log.pause(field, "The estimate", base.program.estimate(kind), head.program.estimate(kind));
    }
}
