//! Chooses which of a query's samples people are shown: first those that decided the result.

use super::bindings::{Activation, Bindings};
use super::limits::{COST_LIMIT, PLAIN_OVERHEAD};
use super::path::Root;
use super::plain;
use super::term::{CheckedExpr, Op, PlainProgram, Term};
use crate::api::{Fact, Sample};

const SHOWN: usize = 5;

/// `samples` are those of `root`, which the expression reads.
pub fn describe(expression: &CheckedExpr, root: &Root, samples: &[Sample], activation: Activation<'_>) -> String {
    let mut loops = Vec::new();
    find_loops(&expression.term, &expression.source, root, &mut loops, &mut Vec::new());
    let mut places: Vec<_> = loops.into_iter().flat_map(|it| deciding(it, root, samples, activation)).collect();
    places.sort_unstable();
    places.dedup();
    if places.is_empty() {
        places.extend(0..samples.len().min(SHOWN));
    }
    let shown: Vec<_> = places.into_iter().take(SHOWN).map(|place| samples[place].to_string()).collect();
    match samples.len() {
        0 => "no samples".to_owned(),
        all if all == shown.len() => shown.join("; "),
        all => format!("{} (of {all} samples)", shown.join("; ")),
    }
}

fn ranges_over(term: &Term, root: &Root) -> bool {
    match &term.op {
        Op::Macro(..) => ranges_over(&term.args[0], root),
        Op::Root(own) => own == root,
        Op::Variable(variable) => variable.definition.as_ref().is_some_and(|it| ranges_over(&it.term, root)),
        _ => false,
    }
}

/// The outermost loops over the query, each with its source. One inside another's body cannot be evaluated alone.
fn find_loops<'a>(
    term: &'a Term,
    source: &'a str,
    root: &Root,
    found: &mut Vec<(&'a Term, &'a str)>,
    opened: &mut Vec<usize>,
) {
    match &term.op {
        Op::Macro(..) if ranges_over(term, root) => found.push((term, source)),
        Op::Macro(..) => find_loops(&term.args[0], source, root, found, opened),
        Op::Variable(variable) if !opened.contains(&variable.number) => {
            opened.push(variable.number);
            variable.definition.iter().for_each(|it| find_loops(&it.term, &it.source, root, found, opened));
        }
        _ => term.args.iter().for_each(|arg| find_loops(arg, source, root, found, opened)),
    }
}

/// The places of the first samples that, alone, give the loop another value than no sample does: those that fail an
/// `all`, or pass an `exists` or a `filter`.
fn deciding((term, source): (&Term, &str), root: &Root, samples: &[Sample], activation: Activation<'_>) -> Vec<usize> {
    let (Root::Query(name), Some(bindings)) = (root, activation.bindings) else { return Vec::new() };
    let (program, mut queries) = (PlainProgram::new(term, source), bindings.queries.clone());
    let mut value_with = |samples: &[Sample]| {
        queries.insert(name.clone(), Fact::Known(samples.into()));
        // The meter's caches have seen the whole result.
        let bindings = Bindings { queries: &queries, meter: None, ..*bindings };
        program.run(Activation::of(&bindings), plain::display)
    };
    let (without, mut places, mut spent) = (value_with(&[]), Vec::new(), 0);
    for place in 0..samples.len() {
        places.extend((value_with(&samples[place..=place]) != without).then_some(place));
        spent += PLAIN_OVERHEAD + plain::last_cost().min(COST_LIMIT);
        if places.len() == SHOWN || spent > COST_LIMIT {
            break;
        }
    }
    places
}
