//! What the rules say of one step.

use std::collections::BTreeMap;

use super::context::EvalContext;
use super::findings::worded;
use super::note::{Note, NoteText, cannot_tell, name_absent};
use super::pending::PendingStep;
use super::{Effect, promotion, room};
use crate::api::Otherwise;
use crate::api::time::Time;
use crate::policy::cel::{Bindings, EvalError};
use crate::policy::{ClauseId, Rule};

#[derive(Default)]
pub(super) struct Judgement {
    pub notes: Vec<Note>,
    /// What would hold the step, had the plan not supposed that it has cleared.
    pub cleared: Vec<Note>,
    /// The first rule that holds the step and reads other nodes, so that it may change its mind when they do.
    pub volatile_rule: Option<usize>,
    /// Something else holds it that other nodes can change, such as `builtin/room-to-drain`.
    pub depends_on_others: bool,
}

impl Judgement {
    /// Adds what the rules say of the step that follows under the same cordon. The timetable has its rules on the clock.
    pub fn add_next(&mut self, next: Self, eval: &EvalContext<'_>) {
        let notes = next.notes.into_iter().filter(|note| !note.waits_for_the_clock(eval.cx.program));
        let of_next = |note| Note { of_next: true, ..worded(note, eval) };
        self.notes.extend(notes.map(of_next));
        self.cleared.extend(next.cleared.into_iter().map(of_next));
        self.depends_on_others |= next.depends_on_others || next.volatile_rule.is_some();
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.with(effect).next().is_some()
    }

    pub fn with(&self, effect: Effect) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(move |note| note.effect == effect)
    }
}

/// Whether the rule's `match` is false or its `require` is true. The cost is added to `spent`.
pub(super) fn passes(rule: &Rule, eval: &EvalContext<'_>, spent: &mut usize) -> Result<bool, EvalError> {
    let mut test = |bindings: Bindings<'_>| {
        let matcher = eval.cx.program[rule.clause].matcher.as_ref();
        let matches = matcher.map_or(Ok(true), |matcher| matcher.test_metered(&bindings, spent))?;
        Ok(!matches || rule.require.test_metered(&bindings, spent)?)
    };
    if !eval.cx.leaves_out(rule, eval.node) {
        return test(eval.bindings(rule.clause));
    }
    // A rule that is false whatever the objects say was not turned false by the drain. The meter's caches have seen them.
    let without_objects =
        Bindings { resources: &BTreeMap::new(), queries: &BTreeMap::new(), meter: None, ..eval.bindings(rule.clause) };
    Ok(!eval.cx.is_rechecked(eval.node) || test(without_objects) != Ok(false))
}

/// What one rule says, before any waiver. None if it has no objection.
pub(super) fn ask(index: usize, eval: &EvalContext<'_>) -> Option<Note> {
    objection(index, passes(&eval.cx.program.parts.rules[index], eval, &mut 0), eval)
}

/// Whether what the rule says of this step follows from its two expressions alone.
pub(super) fn is_asked_as_usual(index: usize, eval: &EvalContext<'_>) -> bool {
    let cx = eval.cx;
    !cx.leaves_out(&cx.program.parts.rules[index], eval.node) && cx.silent.binary_search(&eval.node).is_err()
}

/// The same as `ask`, from what `passes` gives.
pub(super) fn objection(index: usize, passes: Result<bool, EvalError>, eval: &EvalContext<'_>) -> Option<Note> {
    let cx = eval.cx;
    let rule = &cx.program.parts.rules[index];
    let effect = match rule.otherwise {
        Otherwise::Deny => Effect::Deny,
        Otherwise::Wait => Effect::Wait,
        Otherwise::Skip => Effect::Skip,
        Otherwise::Warn => Effect::Warn,
    };
    let deferrable = (rule.always_deferred && cx.is_dry_run())
        || (!cx.options.strict && (rule.built_in || matches!(effect, Effect::Wait | Effect::Warn)));
    Some(match passes.map_err(|failure| name_absent(failure, cx.program, rule.clause)) {
        Ok(true) => return None,
        Ok(false) => Note::with(rule.clause, effect, NoteText::FailedRule(index)),
        Err(EvalError::Absent { fact }) if deferrable || cx.silent.binary_search(&eval.node).is_ok() => {
            Note::deferred(rule.clause, &fact)
        }
        Err(failure @ EvalError::Absent { .. }) if !rule.audit => Note::unknown(rule.clause, &failure),
        Err(failure) if effect == Effect::Warn => {
            Note::with(rule.clause, effect, NoteText::Unevaluated(cannot_tell(&failure).into()))
        }
        Err(failure @ EvalError::Release(_)) => Note::unknown(cx.program.planner.known_release, &failure),
        Err(failure) => Note::unknown(rule.clause, &failure),
    })
}

/// The note, or the warning that a waiver of `clause` lifted it.
pub(super) fn unless_waived(note: Note, clause: ClauseId, eval: &EvalContext<'_>) -> Note {
    let waiver = eval.step.and_then(|step| eval.cx.program[clause].waiver(&step.target, eval.now));
    waiver.map_or(note, |waiver| Note::waived(clause, waiver))
}

/// What skips the node, and what else the Skip rules say. A waived one is among the latter, as if it had no waiver.
pub(super) fn ask_skip_rules(eval: &EvalContext<'_>) -> (Vec<Note>, Vec<Note>) {
    let rules = eval.cx.program.parts.rules.iter().enumerate().filter(|(_, rule)| rule.otherwise == Otherwise::Skip);
    let (mut skips, mut others) = (Vec::new(), Vec::new());
    for note in rules.filter_map(|(index, _)| ask(index, eval)) {
        match unless_waived(note.clone(), note.clause, eval) {
            said if said.effect == Effect::Skip => skips.push(said),
            _ if note.effect == Effect::Skip => others.push(note),
            said => others.push(said),
        }
    }
    (skips, others)
}

/// Asks every rule but the Skip rules, which were asked when the pass began. Wait rules in `cleared` no longer block.
/// A waiver must last until `start`, which is later than `eval` for the second step under a cordon.
pub(super) fn judge(step: &PendingStep, eval: &EvalContext<'_>, cleared: &[ClauseId], start: Time) -> Judgement {
    let cx = eval.cx;
    let unless_waived = |note: Note, clause: ClauseId| match cx.program[clause].waiver(&step.step.target, start) {
        Some(_) => unless_waived(note, clause, eval),
        None => note,
    };
    let mut judgement = Judgement::default();
    let rules = &cx.program.parts.rules;
    let unchecked = (0..rules.len()).filter(|&rule| rules[rule].otherwise != Otherwise::Skip);
    let unchecked = step.open_rules.is_none().then_some(unchecked).into_iter().flatten().map(|rule| (rule, None));
    let open = step.open_rules.iter().flatten().map(|open| (open.rule, open.note.as_deref()));
    judgement.notes.reserve(step.open_rules.as_ref().map_or(0, Vec::len));
    for (index, known) in unchecked.chain(open) {
        if let Some(note) = known.cloned().or_else(|| ask(index, eval)) {
            let rule = &rules[index];
            let note = unless_waived(note, rule.clause);
            let holds = note.effect == Effect::Deny || (note.effect == Effect::Wait && !cleared.contains(&rule.clause));
            if holds && rule.reads.other_nodes {
                judgement.volatile_rule.get_or_insert(index);
            }
            judgement.notes.push(note);
        }
    }
    if let Some(note) = room::ask(step, eval).map(|note| unless_waived(note, cx.program.planner.room_to_drain)) {
        judgement.depends_on_others = note.effect == Effect::Wait && !cleared.contains(&note.clause);
        judgement.notes.push(note);
    }
    // A waiver that kept a node from being skipped may have run out since the pass began.
    for note in cx.health[step.upgrade].iter().chain(&step.skip_notes).chain(&step.stage_notes) {
        judgement.notes.push(unless_waived(note.clone(), note.clause));
    }
    judgement.notes.extend(promotion::notes(eval).into_iter().map(|note| unless_waived(note.clone(), note.clause)));
    let upgrade = &cx.program.upgrades[step.upgrade];
    if let Some(way_out) = upgrade.suspension {
        let message = format!("{} {} is suspended. To resume it, {way_out}.", upgrade.kind(), upgrade.name);
        judgement.notes.push(Note::new(upgrade.suspend_clause, Effect::Wait, message));
    }
    if !cx.facts.run.failed.is_empty() {
        let message = "An earlier step failed, and nothing starts until a person runs `talgate retry`.";
        judgement.notes.push(Note::new(cx.program.planner.failed_step, Effect::Wait, message));
    }
    judgement.notes.extend(cx.halt.iter().filter(|_| !step.step.is_rollback()).cloned());
    let is_cleared = |note: &mut Note| note.effect == Effect::Wait && cleared.contains(&note.clause);
    judgement.cleared = judgement.notes.extract_if(.., is_cleared).collect();
    judgement
}
