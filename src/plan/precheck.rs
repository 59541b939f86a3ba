//! Asks ahead, on two cores, the rules whose answer cannot change while a step waits.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::context::EvalContext;
use super::judge;
use super::note::Note;
use super::pending::OpenRule;
use crate::api::{Otherwise, StepKind};
use crate::policy::Program;
use crate::policy::cel::{Answer, Answers, BatchCondition, Expression, Meter, test_all};
use crate::threads::join;

/// Fewer evaluations than this are done before a thread has started.
const WORTH_A_THREAD: usize = 20_000;
/// Fewer steps than this are sooner asked one by one.
const WORTH_RULING_OUT: usize = 200;

/// For each step of a pass with steps of these kinds, its open rules in their order. Skip rules are left out.
pub(super) fn open_rules(program: &Program, evals: &[EvalContext<'_>], kinds: &[StepKind]) -> Vec<Vec<OpenRule>> {
    let Some(&EvalContext { meter, .. }) = evals.first() else { return Vec::new() };
    if evals.len() * program.parts.rules.len() < WORTH_A_THREAD {
        return on_one_core(program, evals, kinds, meter);
    }
    let (forks, (first, second)) = ([meter.fork(), meter.fork()], evals.split_at(evals.len() / 2));
    let (mut open, rest) =
        join(|| on_one_core(program, first, kinds, &forks[0]), || on_one_core(program, second, kinds, &forks[1]));
    open.extend(rest);
    meter.join(forks);
    open
}

fn on_one_core(program: &Program, evals: &[EvalContext<'_>], kinds: &[StepKind], meter: &Meter) -> Vec<Vec<OpenRule>> {
    let (rules, size) = (&program.parts.rules, evals.len());
    let asked: Vec<_> = (0..rules.len()).filter(|&rule| rules[rule].otherwise != Otherwise::Skip).collect();
    let bindings = |rule: usize, eval: usize| EvalContext { meter, ..evals[eval] }.bindings(rules[rule].clause);
    let stands = |condition: &Expression| kinds.iter().all(|&kind| condition.outlasts(kind));

    let matcher = |rule: usize| program[rules[rule].clause].matcher.as_ref();
    let (with_matcher, questions): (Vec<_>, Vec<_>) = (asked.iter())
        .filter_map(|&rule| Some((rule, matcher(rule)?)))
        .map(|(rule, condition)| (rule, BatchCondition { condition, wanted: vec![stands(condition); size] }))
        .unzip();
    let mut answers = test_all(&questions, size, |place, eval| bindings(with_matcher[place], eval)).into_iter();
    let mut matches: Vec<_> = asked.iter().map(|&rule| matcher(rule).and_then(|_| answers.next())).collect();
    for (&rule, matches) in asked.iter().zip(&mut matches).filter(|_| size >= WORTH_RULING_OUT) {
        let Some((matcher, matches)) = matcher(rule).zip(matches.as_mut()) else { continue };
        // A built-in rule that reads other nodes still never matches most kinds of step, or of node.
        if rules[rule].built_in && !stands(matcher) {
            let mut known = BTreeMap::new();
            for (place, (eval, answer)) in evals.iter().zip(&mut matches.by_step).enumerate() {
                let sort = (eval.step.map(|step| step.kind), eval.cluster.node(eval.node).role);
                if *known.entry(sort).or_insert_with(|| matcher.for_kind_and_role(&bindings(rule, place)))
                    == Some(false)
                {
                    *answer = Answer::Is(false);
                }
            }
        }
    }

    let question = |(&rule, matches): (&usize, &Option<Answers>)| {
        let (condition, stands) = (&rules[rule].require, stands(&rules[rule].require));
        let wanted = match matches {
            Some(matches) => matches.by_step.iter().map(|&it| stands && it == Answer::Is(true)).collect(),
            None => vec![stands; size],
        };
        BatchCondition { condition, wanted }
    };
    let questions: Vec<_> = asked.iter().zip(&matches).map(question).collect();
    let holds = test_all(&questions, size, |place, eval| bindings(asked[place], eval));

    let mut open = vec![Vec::new(); size];
    for ((&rule, matches), holds) in asked.iter().zip(&matches).zip(&holds) {
        let mut notes: Vec<(_, Option<Arc<Note>>)> = Vec::new();
        for (step, (eval, open)) in evals.iter().zip(&mut open).enumerate() {
            let answers = match matches {
                Some(matches) if matches.by_step[step] == Answer::Is(false) => continue,
                Some(matches) if matches.by_step[step] != Answer::Is(true) => matches,
                _ => holds,
            };
            let outcome = match answers.by_step[step] {
                Answer::Is(true) => continue,
                Answer::Is(false) => Some(Ok(false)),
                Answer::Absent(place) => Some(Err(&answers.absent[usize::from(place)])),
                Answer::None => None,
            };
            let note = outcome.filter(|_| judge::is_asked_as_usual(rule, eval)).and_then(|outcome| {
                if let Some((_, note)) = notes.iter().find(|(known, _)| *known == outcome) {
                    return note.clone();
                }
                let note = judge::objection(rule, outcome.map_err(Clone::clone), eval).map(Arc::new);
                notes.push((outcome, note.clone()));
                note
            });
            open.push(OpenRule { rule, note });
        }
    }
    open
}
