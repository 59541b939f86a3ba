//! Conditions that hold only while something has one of a few values, such as `node.name == "a" && step.reboots`.

use super::bindings::{Activation, Bindings};
use super::compare_op::CompareOp;
use super::fast;
use super::term::{Op, Term};
use super::value::ValueRef;

/// The expression is false whenever `subject` is a string other than these.
pub struct Pin<'a> {
    /// The same only for terms that have the same value, within one policy.
    pub subject: String,
    pub values: Vec<&'a str>,
    term: &'a Term,
}

impl<'a> Pin<'a> {
    /// The subject's value. None if it takes a full evaluation to tell, or is no string.
    pub fn read<'b>(&self, bindings: &'b Bindings<'b>) -> Option<&'b str>
    where
        'a: 'b,
    {
        match fast::evaluate(self.term, Activation::of(bindings))? {
            Ok(ValueRef::Text(text)) => Some(text),
            _ => None,
        }
    }
}

pub fn pins<'a>(term: &'a Term) -> Vec<Pin<'a>> {
    let pin = |term: &'a Term, literals: &'a [Term]| {
        let values = literals.iter().map(Term::literal_text).collect::<Option<_>>()?;
        Some(Pin { subject: spell(term)?, values, term })
    };
    match (&term.op, term.args.as_slice()) {
        (Op::And, args) => args.iter().flat_map(pins).collect(),
        (Op::Or, [left, right]) => {
            let (mut left, right) = (pins(left), pins(right));
            left.retain_mut(|pin| {
                let same = right.iter().find(|other| other.subject == pin.subject);
                same.inspect(|other| pin.values.extend(&other.values)).is_some()
            });
            left
        }
        (Op::Compare(CompareOp::Equal), [left, right]) => {
            pin(left, &term.args[1..]).or_else(|| pin(right, &term.args[..1])).into_iter().collect()
        }
        (Op::In, [needle, Term { op: Op::List(optional), args, .. }]) if optional.is_empty() => {
            pin(needle, args).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn spell(term: &Term) -> Option<String> {
    let head = match &term.op {
        Op::Root(root) => root.to_string(),
        Op::Variable(variable) => format!("vars[{}]", variable.number),
        Op::Field(field, access) => format!("{access:?} {}", field.fact),
        Op::Index(access) => format!("{access:?}"),
        Op::Call(signature) => signature.name.to_owned(),
        _ => format!("{:?}", term.literal_text()?),
    };
    Some(format!("{head}({})", term.args.iter().map(spell).collect::<Option<Vec<_>>>()?.join(",")))
}
