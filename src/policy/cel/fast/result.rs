//! How the fast evaluator's results combine.

use crate::policy::cel::term::Term;
use crate::policy::cel::value::{NoValue, ValueRef};

#[derive(Clone, Copy)]
pub enum FastError<'a> {
    /// The term that met an absent fact.
    Absent(&'a Term),
    GiveUp,
}

pub type FastResult<'a, T = ValueRef<'a>> = Result<T, FastError<'a>>;

impl<'a> FastError<'a> {
    pub fn at(no_value: &NoValue, reader: &'a Term) -> Self {
        if matches!(no_value, NoValue::Absent) { Self::Absent(reader) } else { Self::GiveUp }
    }

    /// An absent fact counts only if nothing else went wrong.
    pub fn and(self, later: Self) -> Self {
        if matches!(later, Self::GiveUp) { later } else { self }
    }
}

#[inline(always)]
pub fn both<'a, A, B>(first: FastResult<'a, A>, second: FastResult<'a, B>) -> FastResult<'a, (A, B)> {
    match (first, second) {
        (Ok(first), Ok(second)) => Ok((first, second)),
        (Err(first), Err(second)) => Err(first.and(second)),
        (Err(stop), _) | (_, Err(stop)) => Err(stop),
    }
}

/// `||` if `decisive` is true, and `&&` if it is false.
#[inline(always)]
pub fn connect<'a>(decisive: bool, operands: impl Iterator<Item = FastResult<'a, bool>>) -> FastResult<'a, bool> {
    let mut outcome = Ok(!decisive);
    for operand in operands {
        match operand {
            Ok(holds) if holds == decisive => return operand,
            _ => outcome = both(outcome, operand).map(|_| !decisive),
        }
    }
    outcome
}
