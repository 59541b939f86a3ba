//! Asks ahead, on two cores, the rules whose answer cannot change while a step waits.

use super::context::EvalContext;
use super::join;
use crate::api::{Otherwise, StepKind};
use crate::policy::Program;
use crate::policy::cel::{BatchCondition, Expression, Meter, test_all};

/// Fewer evaluations than this are done before a thread has started.
const WORTH_A_THREAD: usize = 20_000;

/// For each step and each rule, whether the rule lets the step go whenever it is due in a pass with steps of these kinds.
pub(super) fn passed(program: &Program, evals: &[EvalContext<'_>], kinds: &[StepKind]) -> Vec<Vec<bool>> {
    let Some(&EvalContext { meter, .. }) = evals.first() else { return Vec::new() };
    let forks = [meter.fork(), meter.fork()];
    let passed = if evals.len() * program.parts.rules.len() < WORTH_A_THREAD {
        on_one_core(program, evals, kinds, &forks[0])
    } else {
        let (first, second) = evals.split_at(evals.len() / 2);
        let (mut passed, rest) =
            join(|| on_one_core(program, first, kinds, &forks[0]), || on_one_core(program, second, kinds, &forks[1]));
        passed.extend(rest);
        passed
    };
    meter.join(forks);
    passed
}

fn on_one_core(program: &Program, evals: &[EvalContext<'_>], kinds: &[StepKind], meter: &Meter) -> Vec<Vec<bool>> {
    let (rules, size) = (&program.parts.rules, evals.len());
    let bindings = |rule: usize, eval: usize| EvalContext { meter, ..evals[eval] }.bindings(rules[rule].clause);
    let is_asked = |rule: usize, condition: &Expression| {
        rules[rule].otherwise != Otherwise::Skip && kinds.iter().all(|&kind| condition.outlasts(kind))
    };

    let matchers = (0..rules.len()).filter_map(|rule| Some((rule, program[rules[rule].clause].matcher.as_ref()?)));
    let (with_matcher, questions): (Vec<_>, Vec<_>) = matchers
        .map(|(rule, condition)| (rule, BatchCondition { condition, wanted: vec![is_asked(rule, condition); size] }))
        .unzip();
    let mut matches = vec![vec![Some(true); size]; rules.len()];
    let answers = test_all(&questions, size, |place, eval| bindings(with_matcher[place], eval));
    with_matcher.iter().zip(answers).for_each(|(&rule, answers)| matches[rule] = answers);

    let question = |rule: usize| {
        let condition = &rules[rule].require;
        let is_asked = is_asked(rule, condition);
        BatchCondition {
            condition,
            wanted: matches[rule].iter().map(|&matches| is_asked && matches == Some(true)).collect(),
        }
    };
    let holds = test_all(&(0..rules.len()).map(question).collect::<Vec<_>>(), size, bindings);
    let passes = |rule: usize, eval: usize| matches[rule][eval] == Some(false) || holds[rule][eval] == Some(true);
    (0..size).map(|eval| (0..rules.len()).map(|rule| passes(rule, eval)).collect()).collect()
}
