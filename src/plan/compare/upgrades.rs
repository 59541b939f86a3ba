//! Changes to an upgrade's own settings. A new version is no entry here: the steps show it.

use std::collections::BTreeSet;

use super::Direction::{self, Changed, Looser, Stricter};
use super::change::{Log, Pair, pair};
use super::{Change, Side};
use crate::api::time::format_time;
use crate::api::{Documents, GROUP, Origin, Procedure};
use crate::policy::{Approval, HealthCheck, Moves, Program, Upgrade, WantedSchematic};

pub(super) fn compare(changes: &mut Vec<Change>, base: Side<'_>, head: Side<'_>) {
    let (before, after) = (&base.program.upgrades, &head.program.upgrades);
    let same_kind = |a: &Upgrade, b: &Upgrade| a.kind() == b.kind();
    for pair in pair(before, after, |a, b| same_kind(a, b) && a.name == b.name, same_kind) {
        let (upgrade, origin) = match pair {
            Pair::Removed(old) => (old, None),
            Pair::Added(_, new) | Pair::Kept(_, _, new) => (new, origin(head.documents, new)),
        };
        let log = &mut Log { changes, subject: upgrade.name.to_string(), origin, path: "spec".to_owned() };
        match pair {
            Pair::Removed(old) => {
                log.add(Changed, "", format!("This {} is removed, with its checks and settings.", old.kind()));
            }
            Pair::Added(_, new) => {
                if before.iter().any(|old| same_kind(old, new)) {
                    log.add(Changed, "", format!("A new {}. The others' checks do not apply to it.", new.kind()));
                }
                settings(log, None, new);
            }
            Pair::Kept(old, _, new) => {
                super::schedules::renamed(log, &old.name, &new.name);
                reach(log, old, new);
                health_checks(log, old, new, head.program);
                maintenance(&mut log.part("maintenance", "maintenance"), old, new);
                settings(log, Some(old), new);
                procedure(log, &old.procedure, &new.procedure);
            }
        }
    }
}

fn origin<'a>(documents: &'a Documents, upgrade: &Upgrade) -> Option<&'a Origin> {
    match upgrade.moves {
        Moves::Talos => documents.talos_upgrades.iter().find(|it| it.name == *upgrade.name).map(|it| &it.origin),
        _ => documents.kubernetes_upgrades.iter().find(|it| it.name == *upgrade.name).map(|it| &it.origin),
    }
}

/// What it may move.
fn reach(log: &mut Log<'_>, old: &Upgrade, new: &Upgrade) {
    let selector =
        |upgrade: &Upgrade| upgrade.selector.requirements().map(|it| it.to_string()).collect::<BTreeSet<_>>();
    let (before, after) = (selector(old), selector(new));
    if before != after {
        let (direction, message) = match after.is_subset(&before) {
            true => (Looser, "Its `nodeSelector` is wider."),
            false => (Changed, "Its `nodeSelector` changed."),
        };
        log.edit(direction, "nodeSelector", message, joined(before), joined(after));
    }
    if let (
        Moves::Kubernetes { control_plane_only: was_only, kubelets: had_kubelets },
        Moves::Kubernetes { control_plane_only, kubelets },
    ) = (&old.moves, &new.moves)
    {
        log.switch("controlPlaneOnly", (*was_only, *control_plane_only), false, "workers move too");
        log.switch("kubelets", (*had_kubelets, *kubelets), true, "kubelets move too");
    }
    match (old.suspension, new.suspension) {
        (Some(_), None) => log.part("suspend", "suspend").add(Looser, "", "The upgrade is no longer suspended."),
        (None, Some(_)) => log.part("suspend", "suspend").add(Stricter, "", "The upgrade is suspended."),
        _ => {}
    }
}

fn joined(items: BTreeSet<String>) -> Option<String> {
    (!items.is_empty()).then(|| Vec::from_iter(items).join(", "))
}

fn health_checks(log: &mut Log<'_>, old: &Upgrade, new: &Upgrade, program: &Program) {
    let shown = |check: &HealthCheck| format!("{}: {}", check.selection, check.expression.source().trim());
    let place = |check: &HealthCheck| old.health_checks.iter().position(|other| other.clause == check.clause);
    let alike = |a: &HealthCheck, b: &HealthCheck| a.selection.kind == b.selection.kind;
    for pair in pair(&old.health_checks, &new.health_checks, |a, b| shown(a) == shown(b), alike) {
        match pair {
            Pair::Removed(check) => {
                let mut log = log.part("healthChecks", "healthChecks");
                log.edit(Looser, "", "A health check is removed.", Some(shown(check)), None);
            }
            Pair::Added(index, check) => {
                let name = format!("healthChecks[{index}]");
                log.part(&name, &name).edit(Stricter, "", "A new health check.", None, Some(shown(check)));
            }
            Pair::Kept(was, index, check) => {
                let name = format!("healthChecks[{index}]");
                let mut log = log.part(&name, &name);
                if shown(was) != shown(check) {
                    log.edit(Changed, "", "This health check changed.", Some(shown(was)), Some(shown(check)));
                }
                // A waiver names a check by its place in the list.
                if place(was) != Some(index) && !program[check.clause].waivers.is_empty() {
                    log.edit(Changed, "", "This check moved to a place that a waiver names.", None, Some(shown(check)));
                }
            }
        }
    }
}

fn maintenance(log: &mut Log<'_>, old: &Upgrade, new: &Upgrade) {
    let [before, after] = [old, new].map(|upgrade| {
        upgrade.maintenance.iter().map(|window| window.to_string().replace('`', "")).collect::<BTreeSet<_>>()
    });
    let (direction, message) = match (before.is_empty(), after.is_empty()) {
        _ if before == after => return,
        (_, true) => (Looser, "No maintenance window is left: it lets steps start at any time."),
        (true, _) => (Stricter, "Steps now start only in maintenance windows."),
        _ if after.is_superset(&before) => (Looser, "A new maintenance window gives steps more times to start."),
        _ => (Changed, "Its maintenance windows changed."),
    };
    log.edit(direction, "", message, joined(before), joined(after));
}

/// What is worth a look in a new upgrade too, where it is compared with the defaults.
fn settings(log: &mut Log<'_>, old: Option<&Upgrade>, new: &Upgrade) {
    let both = |read: fn(&Procedure) -> bool| (old.is_some_and(|old| read(&old.procedure)), read(&new.procedure));
    log.switch("policy.force", both(|it| it.force), true, "Talos skips its own etcd checks");
    log.switch("policy.nodrain", both(|it| !it.drain), true, "nodes are neither cordoned nor drained");
    log.switch("drain.disableEviction", both(|it| it.disable_eviction), true, "PodDisruptionBudgets are passed over");

    let (was, is) = (old.map(|old| &old.procedure), &new.procedure);
    log.text(
        "kubernetes.imageRepository",
        was.and_then(|it| it.image_repository.as_deref()),
        is.image_repository.as_deref(),
    );
    hooks(log, "hooks.pre", was.map_or(&[], |it| &it.hooks.pre), &is.hooks.pre);
    hooks(log, "hooks.post", was.map_or(&[], |it| &it.hooks.post), &is.hooks.post);

    let change = match (old.and_then(|old| old.parallelism), new.parallelism) {
        (before, after) if before == after => None,
        (Some(before), None) => Some((Changed, format!("The limit of {before} is removed, and budgets decide."))),
        (Some(before), Some(after)) if after < before => Some((Stricter, format!("Lowered from {before} to {after}."))),
        (Some(before), Some(after)) => Some((Looser, format!("Raised from {before} to {after}."))),
        (None, after) => after.map(|after| (Direction::looser_if(after > 1), format!("Set to {after}."))),
    };
    if let Some((direction, message)) = change {
        log.part("parallelism", "parallelism").add(direction, "", message);
    }

    goals(log, old, new);
    approval(log, old, new);
}

fn goals(log: &mut Log<'_>, old: Option<&Upgrade>, new: &Upgrade) {
    let schematic = |upgrade: &Upgrade| match upgrade.schematic.as_ref()? {
        WantedSchematic::Id(id) => Some(id.clone()),
        WantedSchematic::Configured => Some("Configured".to_owned()),
    };
    let reboot_after = |upgrade: &Upgrade| upgrade.reboot_after.map(|(time, _)| format_time(time));
    for (field, before, after, effect) in [
        ("talos.schematic", old.and_then(schematic), schematic(new), "each node that runs another is installed anew"),
        ("talos.rebootAfter", old.and_then(reboot_after), reboot_after(new), "each node that booted earlier reboots"),
    ] {
        let message = match &after {
            _ if before == after => continue,
            Some(_) => format!("It has a new `{field}`: {effect}."),
            None => format!("Its `{field}` is removed."),
        };
        log.edit(Changed, field, message, before, after);
    }
}

fn approval(log: &mut Log<'_>, old: Option<&Upgrade>, new: &Upgrade) {
    let before = old.and_then(|old| old.approval.as_ref());
    let parts = old.map_or(&[][..], |old| &old.approved_parts);
    let only_in =
        |one: &[String], other: &[String]| joined(one.iter().filter(|it| !other.contains(it)).cloned().collect());
    let (added, removed) = (only_in(&new.approved_parts, parts), only_in(parts, &new.approved_parts));
    let (direction, message) = match (before, &new.approval) {
        (before, after) if before == after.as_ref() => match (&added, removed) {
            (Some(added), _) => (Looser, format!("Its approval now covers {added}.")),
            (None, Some(removed)) => (Stricter, format!("Its approval no longer covers {removed}.")),
            (None, None) => return,
        },
        (_, None) => (Stricter, "Its approval is withdrawn.".to_owned()),
        (Some(Approval::Minor(line)), Some(Approval::Version(version)))
            if version.line() == *line && added.is_none() =>
        {
            (Stricter, format!("Its approval is narrowed to {version}."))
        }
        (_, Some(Approval::Version(version))) => (Looser, format!("{version} is now approved.")),
        (_, Some(Approval::Minor(line))) => (Looser, format!("Every patch of v{line} is now approved.")),
    };
    let path = "metadata.annotations".to_owned();
    let mut log = Log { changes: log.changes, subject: log.subject.clone(), origin: log.origin, path };
    log.add(direction, &format!("{GROUP}/approved"), message);
}

fn hooks(log: &mut Log<'_>, field: &str, before: &[crate::api::Hook], after: &[crate::api::Hook]) {
    let mut places = Vec::new();
    for pair in pair(before, after, |a, b| a.name == b.name, |_, _| false) {
        match pair {
            Pair::Removed(hook) => log.add(Looser, field, format!("The hook `{}` is removed.", hook.name)),
            Pair::Added(_, hook) => log.add(Changed, field, format!("A new hook, `{}`, runs a Job.", hook.name)),
            Pair::Kept(was, _, hook) => {
                places.push(before.iter().position(|other| other.name == was.name));
                if was != hook {
                    log.add(Changed, field, format!("The hook `{}` changed.", hook.name));
                }
            }
        }
    }
    if !places.is_sorted() {
        log.add(Changed, field, format!("Its `{field}` run in another order."));
    }
}

fn procedure(log: &mut Log<'_>, old: &Procedure, new: &Procedure) {
    let detach = (old.wait_for_volume_detach, new.wait_for_volume_detach);
    log.switch("policy.waitForVolumeDetach", detach, false, "a node may reboot with volumes attached");
    log.switch("talos.prePull", (old.pre_pull, new.pre_pull), false, "a node is drained before its image is pulled");
    for (field, differs) in [
        ("policy.rebootMode", old.reboot_mode != new.reboot_mode),
        ("policy.stage", old.stage != new.stage),
        ("policy.timeout", old.timeout != new.timeout),
        ("policy.drainTimeout", old.drain_timeout != new.drain_timeout),
        ("policy.volumeDetachTimeout", old.volume_detach_timeout != new.volume_detach_timeout),
        ("silences", old.silences != new.silences),
    ] {
        if differs {
            log.add(Changed, field, format!("Its `{field}` changed."));
        }
    }
}
