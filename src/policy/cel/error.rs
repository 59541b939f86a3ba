//! Why an evaluation gives no value.

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// It needs a fact that this source does not have, such as `node.etcd`, and nothing else went wrong.
    #[error("these facts do not have {fact}")]
    Absent { fact: String },
    #[error("{fact} is unknown: {cause}")]
    Unknown { fact: String, cause: String },
    /// The catalog lacks a release; this says what to add.
    #[error("{0}")]
    Release(String),
    /// A missing key, a wrong type, the cost limit.
    #[error("{0}")]
    Error(String),
}

/// The first real failure, or else the first absent fact.
pub fn worst(failures: impl Iterator<Item = EvalError>) -> Option<EvalError> {
    failures.min_by_key(|failure| matches!(failure, EvalError::Absent { .. }))
}
