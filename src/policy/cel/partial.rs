//! What can be said of an expression before there are facts.

use std::collections::BTreeMap;

use super::bindings::{Activation, Bindings};
use super::limits::PLAIN_OVERHEAD;
use super::term::{CheckedExpr, Op, PlainProgram, Term};
use super::{paths, plain};

/// What follows from a step's kind and a node's role.
const SETTLED: [&str; 4] =
    ["step.kind", "step.reboots", "node.role", r#"node.labels["node-role.kubernetes.io/control-plane"]"#];

/// Far below the cost limit, because every expression of every document is asked several times, only for a warning.
const EFFORT: usize = 10_000;

/// The value, if it is the same for every step of this kind on every node of this role.
pub fn for_kind_and_role(expression: &CheckedExpr, bindings: &Bindings<'_>) -> Option<bool> {
    let is_settled = |term: &Term| paths::paths(term).iter().all(|path| SETTLED.contains(&&*path.to_string()));
    Partial::value(expression, Activation::of(bindings), is_settled)
}

/// The value, if it is the same bool whatever the facts.
pub fn constant(expression: &CheckedExpr) -> Option<bool> {
    Partial::value(expression, Activation::default(), |term| !term.reads_facts())
}

/// Evaluates the operands that it can, one by one. They share the effort.
struct Partial<'a> {
    activation: Activation<'a>,
    is_settled: fn(&Term) -> bool,
    spent: usize,
    variables: BTreeMap<usize, Option<bool>>,
}

impl<'a> Partial<'a> {
    fn value(expression: &CheckedExpr, activation: Activation<'a>, is_settled: fn(&Term) -> bool) -> Option<bool> {
        Self { activation, is_settled, spent: 0, variables: BTreeMap::new() }.term(&expression.term, &expression.source)
    }

    fn term(&mut self, term: &Term, source: &str) -> Option<bool> {
        let mut operand = |place: usize| self.term(&term.args[place], source);
        match &term.op {
            Op::Not => operand(0).map(|holds| !holds),
            Op::And | Op::Or => {
                let (decisive, operands) = (matches!(term.op, Op::Or), [operand(0), operand(1)]);
                if operands.contains(&Some(decisive)) { Some(decisive) } else { operands[0].and(operands[1]) }
            }
            Op::Conditional => match operand(0) {
                Some(holds) => operand(if holds { 1 } else { 2 }),
                None => operand(1).filter(|&holds| operand(2) == Some(holds)),
            },
            Op::Variable(variable) => {
                if !self.variables.contains_key(&variable.number) {
                    let value = variable.definition.as_ref().and_then(|it| self.term(&it.term, &it.source));
                    self.variables.insert(variable.number, value);
                }
                self.variables[&variable.number]
            }
            _ if self.spent >= EFFORT || !(self.is_settled)(term) => None,
            _ => {
                let value = PlainProgram::new(term, source)
                    .run_within(EFFORT - self.spent, self.activation, plain::boolean)
                    .ok();
                self.spent = self.spent.saturating_add(plain::last_cost()).saturating_add(PLAIN_OVERHEAD);
                value
            }
        }
    }
}
