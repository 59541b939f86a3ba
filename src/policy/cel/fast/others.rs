//! What an expression reads of other nodes, so that the planner asks it of every node again only when that changes.

use super::evaluator::FastEvaluator;
use crate::policy::cel::bindings::Activation;
use crate::policy::cel::fingerprint::fingerprint;
use crate::policy::cel::term::{Op, Term};
use crate::policy::cel::types::Type;

/// What no planned step changes. One that the controller has started leaves without talgate's label and annotation.
const LASTING: [&str; 9] = [
    "node.name",
    "node.role",
    "node.zone",
    "node.labels",
    "node.annotations",
    "node.platform",
    "node.arch",
    "cluster.size",
    "cluster.controlPlanes",
];

/// While planned steps leave these bytes equal, the term has the same value for each node that they have not changed.
/// None if that cannot be told.
pub fn of_others(term: &Term, activation: Activation<'_>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    FastEvaluator::new(activation).others(term, &mut bytes).map(|()| bytes)
}

impl<'a> FastEvaluator<'a> {
    fn others(&self, term: &'a Term, bytes: &mut Vec<u8>) -> Option<()> {
        if !term.uses.others || (!has_parts(&term.ty) && self.lasts(term)?) {
            return Some(());
        }
        match ((!term.uses.own).then(|| self.probe(term)), &term.op) {
            (Some(Ok(value)), _) if value.is_simple() => fingerprint(&Ok(self.scanned(value).ok()?), bytes),
            (_, Op::Variable(_)) => return self.others(self.definition(term).ok()?, bytes),
            (_, Op::Macro(_) | Op::Root(_)) => return None,
            _ => term.args.iter().try_for_each(|arg| self.others(arg, bytes))?,
        }
        Some(())
    }

    /// Whether it reads only lasting facts of other nodes. None past the cost limit.
    fn lasts(&self, term: &'a Term) -> Option<bool> {
        if let Op::Variable(_) = term.op {
            return self.lasts(self.definition(term).ok()?);
        }
        for (place, arg) in term.args.iter().enumerate().filter(|(_, arg)| arg.uses.others || arg.uses.local) {
            let hides_no_read = match &term.op {
                _ if !has_parts(&arg.ty) => true,
                Op::Field(field, _) => LASTING.contains(&field.fact),
                // Nodes are equal if their names are.
                Op::Compare(_) | Op::In => term.args.iter().all(|arg| !matches!(arg.ty, Type::Dyn)),
                Op::Macro(_) => place == 0,
                _ => term.function() == Some("size"),
            };
            if !hides_no_read || !self.lasts(arg)? {
                return Some(false);
            }
        }
        Some(true)
    }
}

/// Whether a value may hold a node, or the cluster.
fn has_parts(ty: &Type) -> bool {
    match ty {
        Type::List(inner) | Type::Optional(inner) | Type::Map(_, inner) => has_parts(inner),
        _ => matches!(ty, Type::Record(_) | Type::Dyn),
    }
}
