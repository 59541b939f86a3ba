//! Changes to a policy's windows, freezes, stages, order and budgets.

use chrono::TimeDelta;

use super::Direction::{self, Changed, Looser, Stricter};
use super::change::{Log, Pair, pair};
use super::watches;
use crate::api::time::{Time, parse_duration, parse_time};
use crate::api::{Budget, CountOrPercent, Freeze, OrderKey, Stage, UpgradePolicySpec, Window};

/// Pairs the items of a list by name, then those that differ in nothing else.
macro_rules! named {
    ($kind:ident, $old:expr, $new:expr) => {
        pair($old, $new, |a, b| a.name == b.name, |a, b| $kind { name: b.name.clone(), ..a.clone() } == *b)
    };
}

pub(super) fn compare(log: &mut Log<'_>, old: &UpgradePolicySpec, new: &UpgradePolicySpec, now: Time) {
    windows(log, &old.windows, &new.windows);
    freezes(log, &old.freezes, &new.freezes, now);
    stages(log, &old.stages, &new.stages);
    budgets(log, &old.budgets, &new.budgets);
    let keys = |keys: &[OrderKey]| {
        let keys = keys.iter().map(|key| format!("{}{}", key.by, if key.descending { " descending" } else { "" }));
        Some(keys.collect::<Vec<_>>().join(", then ")).filter(|keys| !keys.is_empty())
    };
    log.text("order", keys(&old.order).as_deref(), keys(&new.order).as_deref());
}

pub(super) fn renamed(log: &mut Log<'_>, before: &str, after: &str) {
    if before != after {
        log.add(Changed, "name", format!("Renamed from `{before}`."));
    }
}

/// Both sides have compiled, so a duration can only be missing.
pub(super) fn length(text: Option<&String>) -> TimeDelta {
    text.and_then(|text| parse_duration(text).ok()).unwrap_or_default()
}

/// Windows are joined, so one more is more time, and a step that none matches is free.
fn windows(log: &mut Log<'_>, old: &[Window], new: &[Window]) {
    let zone = |window: &Window| window.timezone.clone().filter(|zone| !zone.is_empty()).unwrap_or("UTC".to_owned());
    let shown = |window: &Window| Some(format!("{} for {} ({})", window.start, window.duration, zone(window)));
    let binds = |others: &[Window], it: &Window| others.iter().any(|w| w.r#match.is_none() || w.r#match == it.r#match);
    for pair in named!(Window, old, new) {
        match pair {
            Pair::Removed(window) => {
                let (direction, message) = match (new.is_empty(), binds(new, window)) {
                    (true, _) => {
                        (Looser, "Removed, and this policy has no window left: it lets steps run at any time.")
                    }
                    (_, true) => (Changed, "This window is removed. Its steps need another of the policy's windows."),
                    _ => (Looser, "This window is removed. A step that no other window matches may run at any time."),
                };
                log.part(&window.name, "windows").edit(direction, "", message, shown(window), None);
            }
            Pair::Added(index, window) => {
                let (direction, message) = match (old.is_empty(), binds(old, window)) {
                    (true, _) => (Stricter, "A new window, in a policy that had none."),
                    (_, true) => (Looser, "A new window, which gives steps more times to run."),
                    _ => (Changed, "A new window. It adds to any other that matches the same step."),
                };
                log.part(&window.name, &format!("windows[{index}]")).edit(direction, "", message, None, shown(window));
            }
            Pair::Kept(old, index, new) => {
                let log = &mut log.part(&new.name, &format!("windows[{index}]"));
                renamed(log, &old.name, &new.name);
                log.text("match", old.r#match.as_deref(), new.r#match.as_deref());
                let (before, after) = (length(Some(&old.duration)), length(Some(&new.duration)));
                if old.start != new.start || zone(old) != zone(new) {
                    log.edit(Changed, "start", "It opens at other times.", shown(old), shown(new));
                }
                if before != after {
                    let message = format!("It stays open for {} instead of {}.", new.duration, old.duration);
                    log.add(Direction::looser_if(after > before), "duration", message);
                }
            }
        }
    }
}

fn freezes(log: &mut Log<'_>, old: &[Freeze], new: &[Freeze], now: Time) {
    let shown = |freeze: &Freeze| Some(format!("{} until {}", freeze.from, freeze.until));
    for pair in named!(Freeze, old, new) {
        match pair {
            Pair::Removed(freeze) => {
                let (direction, message) = match parse_time(&freeze.until).is_ok_and(|until| until <= now) {
                    true => (Changed, "This freeze is removed. It had already ended."),
                    false => (Looser, "This freeze is removed."),
                };
                log.part(&freeze.name, "freezes").edit(direction, "", message, shown(freeze), None);
            }
            Pair::Added(index, freeze) => {
                let mut log = log.part(&freeze.name, &format!("freezes[{index}]"));
                log.edit(Stricter, "", "A new freeze.", None, shown(freeze));
            }
            Pair::Kept(old, index, new) => {
                let log = &mut log.part(&new.name, &format!("freezes[{index}]"));
                renamed(log, &old.name, &new.name);
                log.matcher(old.r#match.as_deref(), new.r#match.as_deref());
                let [was, is] = [old, new].map(|freeze| (parse_time(&freeze.from), parse_time(&freeze.until)));
                let field = if is.1 == was.1 { "from" } else { "until" };
                if is.0 > was.0 || is.1 < was.1 {
                    log.edit(Looser, field, "Some time that was frozen no longer is.", shown(old), shown(new));
                } else if is != was {
                    log.edit(Stricter, field, "This freeze is longer.", shown(old), shown(new));
                }
            }
        }
    }
}

fn stages(log: &mut Log<'_>, old: &[Stage], new: &[Stage]) {
    let mut places = Vec::new();
    for pair in named!(Stage, old, new) {
        match pair {
            Pair::Removed(stage) => {
                let soak = stage.soak.as_ref().map_or(String::new(), |soak| format!(", with its soak of {soak}"));
                let message = format!("This stage is removed{soak}.");
                log.part(&stage.name, "stages").edit(Looser, "", message, stage.require.clone(), None);
            }
            Pair::Added(index, stage) => {
                let message = "A new stage. It takes its nodes from the stages after it.";
                let mut log = log.part(&stage.name, &format!("stages[{index}]"));
                log.edit(Changed, "", message, None, stage.r#match.clone());
            }
            Pair::Kept(was, index, stage) => {
                places.push(old.iter().position(|other| other.name == was.name));
                let log = &mut log.part(&stage.name, &format!("stages[{index}]"));
                renamed(log, &was.name, &stage.name);
                log.text("match", was.r#match.as_deref(), stage.r#match.as_deref());
                log.pause("soak", "Its soak", length(was.soak.as_ref()), length(stage.soak.as_ref()));
                watches::stage(log, was, stage);
            }
        }
    }
    if !places.is_sorted() {
        let names = |stages: &[Stage]| Some(stages.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", "));
        log.edit(Changed, "stages", "Its stages are in another order.", names(old), names(new));
    }
}

fn budgets(log: &mut Log<'_>, old: &[Budget], new: &[Budget]) {
    let limit = |budget: &Budget| match &budget.max_unavailable {
        CountOrPercent::Count(count) => count.to_string(),
        CountOrPercent::Percent(text) => text.clone(),
    };
    for pair in named!(Budget, old, new) {
        match pair {
            Pair::Removed(budget) => {
                let message = format!("This budget of {} is removed.", limit(budget));
                log.part(&budget.name, "budgets").add(Looser, "", message);
            }
            Pair::Added(index, budget) => {
                let message =
                    format!("A new budget of {}. Its nodes leave the default of one at a time.", limit(budget));
                log.part(&budget.name, &format!("budgets[{index}]")).add(Changed, "", message);
            }
            Pair::Kept(old, index, new) => {
                let log = &mut log.part(&new.name, &format!("budgets[{index}]"));
                renamed(log, &old.name, &new.name);
                log.text("match", old.r#match.as_deref(), new.r#match.as_deref());
                log.text("groupBy", old.group_by.as_deref(), new.group_by.as_deref());
                let (before, after) = (limit(old), limit(new));
                let number = |text: &str| text.trim_end_matches('%').parse::<u64>().ok();
                let (direction, verb) = match number(&after) > number(&before) {
                    _ if before.ends_with('%') != after.ends_with('%') => (Changed, "changed"),
                    true => (Looser, "raised"),
                    false => (Stricter, "lowered"),
                };
                if before != after {
                    log.add(
                        direction,
                        "maxUnavailable",
                        format!("`maxUnavailable` is {verb} from {before} to {after}."),
                    );
                }
                let one_group = (old.one_group_at_a_time, new.one_group_at_a_time);
                log.switch("oneGroupAtATime", one_group, false, "several groups may be down together");
                log.pause("cooldown", "Its cooldown", length(old.cooldown.as_ref()), length(new.cooldown.as_ref()));
            }
        }
    }
}
