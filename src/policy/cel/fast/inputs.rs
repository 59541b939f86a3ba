//! What an expression reads of one node and its step, so that the planner evaluates it once for all that look alike.

use super::evaluator::FastEvaluator;
use super::result::FastError;
use crate::policy::cel::bindings::Activation;
use crate::policy::cel::fingerprint::fingerprint;
use crate::policy::cel::limits::BYTES_PER_UNIT;
use crate::policy::cel::paths::path;
use crate::policy::cel::term::{Macro, MacroKind, Op, Term};
use crate::policy::cel::value::NoValue;

/// Two steps with equal bytes get the same value, in any one cluster at any one time. None if the term is too costly.
pub fn inputs(term: &Term, activation: Activation<'_>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    FastEvaluator::new(activation).distinguish(term, &mut bytes).map(|()| bytes)
}

impl<'a> FastEvaluator<'a> {
    fn distinguish(&self, term: &'a Term, bytes: &mut Vec<u8>) -> Option<()> {
        if !term.uses.own {
            return Some(());
        }
        // The value of `node.name.startsWith("db")` tells fewer nodes apart than the name does.
        match term.uses.is_settled().then(|| self.probe(term)) {
            Some(Ok(value)) if value.is_simple() => fingerprint(&Ok(self.scanned(value).ok()?), bytes),
            Some(Err(FastError::Absent(_))) => fingerprint(&Err(NoValue::Absent), bytes),
            _ => return self.distinguish_parts(term, bytes),
        }
        Some(())
    }

    fn distinguish_parts(&self, term: &'a Term, bytes: &mut Vec<u8>) -> Option<()> {
        bytes.push(b'(');
        if let Op::Variable(_) = term.op {
            return self.distinguish(self.definition(term).ok()?, bytes);
        }
        if let Some(part) = self.counted(term).and_then(|counted| self.part_in_scan(counted)) {
            bytes.push(b'*');
            bytes.extend(part);
        } else if let Some(path) = path(term) {
            let before = bytes.len();
            path.fingerprint(self.activation, bytes);
            self.charge((bytes.len() - before) / BYTES_PER_UNIT).ok()?;
        } else {
            term.args.iter().try_for_each(|arg| self.distinguish(arg, bytes))?;
        }
        Some(())
    }

    /// The macro, if the term depends only on how many items meet that macro's condition.
    fn counted(&self, term: &'a Term) -> Option<&'a Term> {
        match &term.op {
            Op::Macro(Macro { kind: MacroKind::All | MacroKind::Exists | MacroKind::ExistsOne, .. }) => Some(term),
            Op::Call(signature) if signature.name == "size" => Some(self.definition(&term.args[0]).ok()?)
                .filter(|list| matches!(list.op, Op::Macro(Macro { kind: MacroKind::Filter, .. }))),
            _ => None,
        }
    }
}
