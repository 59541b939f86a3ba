//! Changes to a policy's limits and protected pods.

use super::Direction::{self, Changed, Looser, Stricter};
use super::change::{Log, Pair, pair};
use super::schedules::{length, renamed};
use crate::api::time::format_duration;
use crate::api::{ProtectedPods, RateLimit, UpgradePolicySpec};
use crate::policy::DEFAULT_PROTECTION_TIMEOUT;

pub(super) fn compare(log: &mut Log<'_>, old: &UpgradePolicySpec, new: &UpgradePolicySpec) {
    limits(log, &old.limits, &new.limits);
    protected_pods(log, &old.protected_pods, &new.protected_pods);
}

fn limits(log: &mut Log<'_>, old: &[RateLimit], new: &[RateLimit]) {
    let alike = |a: &RateLimit, b: &RateLimit| RateLimit { name: b.name.clone(), ..a.clone() } == *b;
    for pair in pair(old, new, |a, b| a.name == b.name, alike) {
        match pair {
            Pair::Removed(limit) => {
                let message = format!("This limit of {} in {} is removed.", limit.max, limit.per);
                log.part(&limit.name, "limits").add(Looser, "", message);
            }
            Pair::Added(index, limit) => {
                let message = format!("A new limit of {} in {}.", limit.max, limit.per);
                log.part(&limit.name, &format!("limits[{index}]")).add(Stricter, "", message);
            }
            Pair::Kept(old, index, new) => {
                let log = &mut log.part(&new.name, &format!("limits[{index}]"));
                renamed(log, &old.name, &new.name);
                log.matcher(old.r#match.as_deref(), new.r#match.as_deref());
                match (&old.group_by, &new.group_by) {
                    (None, Some(_)) => {
                        log.edit(Looser, "groupBy", "Each group now has the whole limit.", None, new.group_by.clone())
                    }
                    (Some(_), None) => {
                        log.edit(Stricter, "groupBy", "All its steps now share the limit.", old.group_by.clone(), None)
                    }
                    (before, after) => log.text("groupBy", before.as_deref(), after.as_deref()),
                }
                if old.max != new.max {
                    let verb = if new.max > old.max { "raised" } else { "lowered" };
                    let message = format!("`max` is {verb} from {} to {}.", old.max, new.max);
                    log.add(Direction::looser_if(new.max > old.max), "max", message);
                }
                log.pause("per", "Its period", length(Some(&old.per)), length(Some(&new.per)));
            }
        }
    }
}

/// What a pod must satisfy to be protected.
fn conditions(pods: &ProtectedPods) -> Vec<String> {
    let namespace = pods.namespace.iter().filter(|it| !it.is_empty()).map(|it| format!("in namespace {it}"));
    namespace.chain(pods.label_selector.iter().flat_map(|it| it.requirements()).map(|it| it.to_string())).collect()
}

fn protected_pods(log: &mut Log<'_>, old: &[ProtectedPods], new: &[ProtectedPods]) {
    let shown = |pods: &ProtectedPods| Some(conditions(pods).join(", ")).filter(|text| !text.is_empty());
    let includes = |wide: &ProtectedPods, narrow: &ProtectedPods| {
        conditions(wide).iter().all(|it| conditions(narrow).contains(it))
    };
    let timeout =
        |pods: &ProtectedPods| pods.timeout.as_ref().map_or(DEFAULT_PROTECTION_TIMEOUT, |text| length(Some(text)));
    for pair in pair(old, new, |a, b| a.name == b.name, |a, b| conditions(a) == conditions(b)) {
        match pair {
            Pair::Removed(pods) => {
                log.part(&pods.name, "protectedPods").edit(
                    Looser,
                    "",
                    "These pods are no longer protected.",
                    shown(pods),
                    None,
                );
            }
            Pair::Added(index, pods) => {
                let mut log = log.part(&pods.name, &format!("protectedPods[{index}]"));
                log.edit(Stricter, "", "These pods are now protected.", None, shown(pods));
            }
            Pair::Kept(old, index, new) => {
                let log = &mut log.part(&new.name, &format!("protectedPods[{index}]"));
                renamed(log, &old.name, &new.name);
                match (includes(new, old), includes(old, new)) {
                    (true, true) => {}
                    (true, false) => log.edit(Stricter, "", "It protects more pods.", shown(old), shown(new)),
                    (false, true) => log.edit(Looser, "", "It protects fewer pods.", shown(old), shown(new)),
                    (false, false) => log.edit(Changed, "", "It protects other pods.", shown(old), shown(new)),
                }
                // No timeout evicts a pod, so a shorter one is not looser.
                if timeout(old) != timeout(new) {
                    let [before, after] = [old, new].map(|pods| format_duration(timeout(pods)));
                    log.add(Changed, "timeout", format!("A step waits for them for {after} instead of {before}."));
                }
            }
        }
    }
}
