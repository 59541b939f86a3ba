//! A shortcut for the common subset of CEL, straight over the borrowed facts.
//!
//! It gives what `plain` would, or it gives up. It writes no error messages: on any failure but an absent fact, it gives
//! up.

mod evaluator;
mod functions;
mod groups;
mod inputs;
mod loops;
mod others;
mod result;
mod scan;
mod steady;

use self::evaluator::FastEvaluator;
use super::bindings::Activation;
use super::error::EvalError;
use super::limits::COST_LIMIT;
use super::term::Term;
use super::value::ValueRef;

pub use self::inputs::inputs;
pub use self::others::of_others;
pub use self::steady::steady_for;

/// None if it gives up.
pub fn evaluate<'a>(term: &'a Term, activation: Activation<'a>) -> Option<Result<ValueRef<'a>, EvalError>> {
    let evaluator = FastEvaluator::new(activation);
    // An unknown fact in one of these names its node if that came from a list, which only `plain` remembers.
    evaluator
        .conclude(evaluator.value(term, None))
        .filter(|it| !matches!(it, Ok(ValueRef::Node(_) | ValueRef::Etcd(_))))
}

/// The same for a condition. Its cost is added to `spent`.
pub fn test(term: &Term, activation: Activation<'_>, spent: &mut usize) -> Option<Result<bool, EvalError>> {
    let evaluator = FastEvaluator::new(activation);
    let outcome = evaluator.conclude(evaluator.test(term, None));
    *spent += term.size + evaluator.spent.get().min(COST_LIMIT);
    outcome
}
