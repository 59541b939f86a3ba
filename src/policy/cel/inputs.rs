//! Tells which steps look the same to an expression.

use super::bindings::{Activation, Bindings};
use super::expression::Expression;
use super::fast;
use super::limits::BYTES_PER_UNIT;

/// Stands for all that some expressions read of `node` and `step`. Two steps with equal fingerprints get the same
/// values, as long as the other variables are the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputFingerprint(Vec<u8>);

impl InputFingerprint {
    pub fn of<'a>(expressions: impl IntoIterator<Item = &'a Expression>, bindings: &Bindings<'_>) -> Self {
        let mut bytes = Vec::new();
        for expression in expressions {
            let activation = Activation::of(bindings);
            // An expression that the meter refuses fails in the same way for every step.
            match expression.metered(activation, || Ok(fast::inputs(&expression.checked.term, activation))) {
                Ok(Some(fast)) => bytes.extend([1].into_iter().chain(fast)),
                Ok(None) => bytes.extend([0].into_iter().chain(Self::read_by(expression, bindings).0)),
                Err(_) => bytes.push(2),
            }
        }
        Self(bytes)
    }

    /// All that they read of what planned steps change on other nodes. None if that cannot be told.
    pub fn of_others(expression: &Expression, bindings: &Bindings<'_>) -> Option<Self> {
        let activation = Activation::of(bindings);
        expression.metered(activation, || Ok(fast::of_others(&expression.checked.term, activation))).ok()?.map(Self)
    }

    /// Takes the facts as they are. That tells more steps apart, and equal ones also get the same error message.
    pub fn read_by(expression: &Expression, bindings: &Bindings<'_>) -> Self {
        let mut bytes = Vec::new();
        let own = expression.checked.paths.iter().filter(|path| path.is_own());
        own.for_each(|path| path.fingerprint(Activation::of(bindings), &mut bytes));
        Activation::of(bindings).count(bytes.len() / BYTES_PER_UNIT);
        Self(bytes)
    }
}
