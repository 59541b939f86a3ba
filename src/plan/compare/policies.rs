//! Changes to policies: their mode, what they declare, their rules and their waivers.

use super::Direction::{self, Changed, Looser, Stricter};
use super::change::{Log, Pair, pair};
use super::{Change, Side, follows, limits, schedules, watches};
use crate::api::time::{Time, parse_time};
use crate::api::{Mode, Otherwise, Rule, UpgradePolicySpec, Version, Waiver};

pub(super) fn compare(changes: &mut Vec<Change>, base: Side<'_>, head: Side<'_>) {
    let nothing = UpgradePolicySpec::default();
    let (before, after) = (&base.documents.policies, &head.documents.policies);
    for pair in pair(before, after, |a, b| a.name == b.name, |a, b| a.spec == b.spec) {
        let (name, origin) = match pair {
            Pair::Removed(old) => (&old.name, None),
            Pair::Added(_, new) | Pair::Kept(_, _, new) => (&new.name, Some(&new.origin)),
        };
        let log = &mut Log { changes, subject: name.clone(), origin, path: "spec".to_owned() };
        match pair {
            Pair::Removed(old) => {
                log.add(Looser, "", "The whole policy is removed.");
                contents(log, &old.spec, &nothing, head.plan.now);
            }
            Pair::Added(_, new) => contents(log, &nothing, &new.spec, head.plan.now),
            Pair::Kept(old, _, new) => {
                if old.name != new.name {
                    log.add(Changed, "", format!("Renamed from `{}`. Policies apply in name order.", old.name));
                }
                let waivable = (old.spec.waivable.unwrap_or(true), new.spec.waivable.unwrap_or(true));
                log.switch("waivable", waivable, true, "other policies' waivers reach this one");
                match (old.spec.mode, new.spec.mode) {
                    (Mode::Enforce, Mode::Audit) => {
                        let message =
                            "Its mode is now Audit: its rules only warn, and nothing else in it has an effect.";
                        log.add(Looser, "mode", message);
                        declarations(log, &old.spec, &new.spec);
                        rules(log, &old.spec, &new.spec);
                        continue;
                    }
                    (Mode::Audit, Mode::Enforce) if new.spec.rules.iter().any(|it| it.otherwise == Otherwise::Skip) => {
                        log.add(Changed, "mode", "It is now enforced. A node that it skips holds nothing up.");
                    }
                    (Mode::Audit, Mode::Enforce) => log.add(Stricter, "mode", "It is now enforced."),
                    _ => {}
                }
                contents(log, &old.spec, &new.spec, head.plan.now);
            }
        }
    }
}

fn contents(log: &mut Log<'_>, old: &UpgradePolicySpec, new: &UpgradePolicySpec, now: Time) {
    declarations(log, old, new);
    rules(log, old, new);
    let nothing = UpgradePolicySpec::default();
    let [old, new] = [old, new].map(|spec| if spec.mode == Mode::Audit { &nothing } else { spec });
    schedules::compare(log, old, new, now);
    if old.drain_once != new.drain_once {
        let message = match new.drain_once {
            true => "`drainOnce` is now true: a worker's last Talos step waits for its kubelet's.",
            false => "`drainOnce` is now false: a worker may be drained for Talos and again for its kubelet.",
        };
        log.add(Changed, "drainOnce", message);
    }
    limits::compare(log, old, new);
    follows::compare(log, &old.follows, &new.follows);
    waivers(log, &old.waivers, &new.waivers);
}

/// A declaration that comes or goes needs no entry: the expressions that read it have changed too.
fn declarations(log: &mut Log<'_>, old: &UpgradePolicySpec, new: &UpgradePolicySpec) {
    for (index, variable) in new.variables.iter().enumerate() {
        if let Some(was) = old.variables.iter().find(|was| was.name == variable.name) {
            let mut log = log.part(&format!("vars.{}", variable.name), &format!("variables[{index}]"));
            log.text("expression", Some(&was.expression), Some(&variable.expression));
        }
    }
    watches::queries(log, &old.queries, &new.queries);
    for (index, resource) in new.resources.iter().enumerate() {
        let Some(was) = old.resources.iter().find(|was| was.r#as == resource.r#as) else { continue };
        let mut log = log.part(&format!("resources.{}", resource.r#as), &format!("resources[{index}]"));
        log.switch(
            "optional",
            (was.optional, resource.optional),
            true,
            "a kind that is not served counts as no objects",
        );
        if was.selection() != resource.selection() {
            let (before, after) = (was.selection().to_string(), resource.selection().to_string());
            log.edit(Changed, "", "It selects other objects.", Some(before), Some(after));
        }
    }
}

fn rules(log: &mut Log<'_>, old: &UpgradePolicySpec, new: &UpgradePolicySpec) {
    watches::audits(log, &old.audits, &new.audits);
    let renamed = |a: &Rule, b: &Rule| (&a.r#match, &a.require) == (&b.r#match, &b.require);
    for pair in pair(&old.rules, &new.rules, |a, b| a.name == b.name, renamed) {
        match pair {
            Pair::Removed(rule) => {
                let message = format!("This {:?} rule is removed.", rule.otherwise);
                log.part(&rule.name, "rules").edit(Looser, "", message, Some(rule.require.clone()), None);
            }
            Pair::Added(index, rule) => {
                let (direction, message) = match rule.otherwise {
                    Otherwise::Skip => (Changed, "A new Skip rule. A node that it skips holds nothing up.".to_owned()),
                    effect => (Stricter, format!("A new {effect:?} rule.")),
                };
                let mut log = log.part(&rule.name, &format!("rules[{index}]"));
                log.edit(direction, "", message, None, Some(rule.require.clone()));
            }
            Pair::Kept(old, index, new) => rule(&mut log.part(&new.name, &format!("rules[{index}]")), old, new),
        }
    }
}

fn rule(log: &mut Log<'_>, old: &Rule, new: &Rule) {
    schedules::renamed(log, &old.name, &new.name);
    let direction = match (old.otherwise, new.otherwise) {
        (before, after) if before == after => None,
        (Otherwise::Deny, _) | (_, Otherwise::Warn) => Some((Looser, "Weakened")),
        (_, Otherwise::Deny) | (Otherwise::Warn, Otherwise::Wait) => Some((Stricter, "Strengthened")),
        _ => Some((Changed, "Changed")),
    };
    if let Some((direction, verb)) = direction {
        log.add(direction, "otherwise", format!("{verb} from {:?} to {:?}.", old.otherwise, new.otherwise));
    }
    match new.otherwise {
        Otherwise::Skip => log.text("match", old.r#match.as_deref(), new.r#match.as_deref()),
        _ => log.matcher(old.r#match.as_deref(), new.r#match.as_deref()),
    }
    log.require(&old.require, &new.require);
}

fn waivers(log: &mut Log<'_>, old: &[Waiver], new: &[Waiver]) {
    let mut note = |direction: Direction, waiver: &Waiver, field: &str, message: String| {
        let mut log = log.part("", field);
        log.subject.clone_from(&waiver.rule);
        log.add(direction, "", message);
    };
    let is_new = |waiver: &Waiver| !old.iter().any(|was| includes(was, waiver));
    for (index, waiver) in new.iter().enumerate().filter(|(_, waiver)| is_new(waiver)) {
        let what = match old.iter().find(|was| was.rule == waiver.rule && !new.contains(was)) {
            Some(was) => format!("Its waiver {} now holds", scope(was)),
            None => "A new waiver lifts it".to_owned(),
        };
        let message = format!("{what} {}: {}", scope(waiver), waiver.reason.trim());
        note(Looser, waiver, &format!("waivers[{index}]"), message);
    }
    for was in old.iter().filter(|was| !new.iter().any(|it| includes(it, was) || it.rule == was.rule && is_new(it))) {
        note(Stricter, was, "waivers", format!("Its waiver {} is removed or narrowed.", scope(was)));
    }
}

/// Whether `wide` covers every step that `narrow` does.
fn includes(wide: &Waiver, narrow: &Waiver) -> bool {
    let version = |waiver: &Waiver| waiver.version.as_deref().map(str::parse::<Version>);
    let until = |waiver: &Waiver| waiver.until.as_deref().map_or(Ok(Time::MAX_UTC), parse_time);
    let from = |waiver: &Waiver| waiver.from.as_deref().map_or(Ok(Time::MIN_UTC), parse_time);
    wide.rule == narrow.rule
        && from(wide) <= from(narrow)
        && (wide.version.is_none() || version(wide) == version(narrow))
        && until(wide) >= until(narrow)
}

fn scope(waiver: &Waiver) -> String {
    let until = waiver.until.as_ref().map_or("with no end".to_owned(), |until| format!("until {until}"));
    let from = waiver.from.as_ref().map_or(String::new(), |from| format!(" from {from}"));
    format!("for {}{from} {until}", waiver.version.as_deref().unwrap_or("every version"))
}
