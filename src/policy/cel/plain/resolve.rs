//! Evaluates a tree, and finds the failure that matters most.

use cel::common::ast::Expr;
use cel::common::ast::operators::CONDITIONAL;
use cel::common::types::CelBool;
use cel::common::value::CowVal;
use cel::{Context, IdedExpr};

use super::{cost, errors, values};
use crate::policy::cel::error::{EvalError, worst};
use crate::policy::cel::syntax::children;

pub fn resolve<'e, 'v>(tree: &'e IdedExpr, context: &'e Context<'_, 'v>) -> Result<CowVal<'e, 'v>, EvalError> {
    cel::Value::resolve_val(tree, context).map_err(errors::decode)
}

/// The crate reports one failed operand, whichever it meets. An absent fact is only deferred, so before one is
/// reported, this looks among the other operands for a real failure.
pub fn worst_failure(tree: &IdedExpr, context: &Context<'_, '_>, failure: EvalError) -> EvalError {
    if !matches!(failure, EvalError::Absent { .. }) {
        return failure;
    }
    let among = |trees: Vec<&IdedExpr>| worst(trees.into_iter().filter_map(|tree| failure_of(tree, context)));
    let found = match &tree.expr {
        Expr::Call(call) if call.func_name == CONDITIONAL => {
            let taken = resolve(&call.args[0], context).ok().and_then(|value| value.downcast_ref::<CelBool>().copied());
            failure_of(&call.args[taken.map_or(0, |holds| if *holds.inner() { 1 } else { 2 })], context)
        }
        Expr::Call(_) | Expr::List(_) | Expr::Map(_) => among(children(tree)),
        Expr::Comprehension(each) => match (resolve(&each.accu_init, context), resolve(&each.iter_range, context)) {
            (Ok(start), Ok(range)) => {
                let mut inner = context.new_inner_scope();
                inner.add_variable_as_val(&each.accu_var, start.into_owned());
                let steps = values::items(&*range).unwrap_or_default().into_iter().filter_map(|item| {
                    inner.add_variable_as_val(&each.iter_var, item.clone_as_boxed());
                    failure_of(&each.loop_step, &inner)
                });
                worst(steps).or_else(|| failure_of(&each.result, &inner))
            }
            (Err(failure), _) => Some(worst_failure(&each.accu_init, context, failure)),
            (_, Err(failure)) => Some(worst_failure(&each.iter_range, context, failure)),
        },
        _ => None,
    };
    found.unwrap_or(failure)
}

fn failure_of(tree: &IdedExpr, context: &Context<'_, '_>) -> Option<EvalError> {
    // Each level evaluates all below it again. Our tree has about two parts for each that was written.
    if let Err(refusal) = cost::charge(size(tree) / 2) {
        return Some(errors::decode(refusal));
    }
    resolve(tree, context).err().map(|failure| worst_failure(tree, context, failure))
}

fn size(tree: &IdedExpr) -> usize {
    let parts = match &tree.expr {
        Expr::Comprehension(each) => vec![&each.accu_init, &each.iter_range, &each.result],
        _ => children(tree),
    };
    1 + parts.into_iter().map(size).sum::<usize>()
}
