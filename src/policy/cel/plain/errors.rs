//! Carries a `EvalError` through the crate's evaluator, and rewords the crate's own errors.

use cel::ExecutionError;
use cel::common::value::Val;

use crate::policy::cel::error::EvalError;
use crate::policy::cel::signatures::spell;

pub type ExecResult<T> = Result<T, ExecutionError>;

/// The longest message or key, in bytes. A plan may keep one for each node.
pub const LONGEST_TEXT: usize = 4096;

/// Leaves out the middle of a text that is too long.
pub fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_TEXT {
        return text.to_owned();
    }
    let kept = (LONGEST_TEXT - "...".len()) / 2;
    format!("{}...{}", &text[..text.floor_char_boundary(kept)], &text[text.ceil_char_boundary(text.len() - kept)..])
}

pub fn error(message: impl ToString) -> ExecutionError {
    encode(EvalError::Error(message.to_string()))
}

pub fn wrong_type(wanted: &str, value: &dyn Val) -> ExecutionError {
    error(format!("expected {wanted}, but the value has type {}", type_name(value)))
}

pub fn type_name(value: &dyn Val) -> String {
    readable(value.get_type().name())
}

fn readable(type_name: &str) -> String {
    type_name.trim_start_matches("google.protobuf.").trim_end_matches("_type").to_lowercase()
}

/// No function of CEL has a name that starts with `@`.
pub fn encode(failure: EvalError) -> ExecutionError {
    let (function, message) = match failure {
        EvalError::Absent { fact } => ("@absent".to_owned(), fact),
        EvalError::Unknown { fact, cause } => (format!("@unknown {fact}"), cause),
        EvalError::Release(advice) => ("@release".to_owned(), advice),
        EvalError::Error(message) => ("@error".to_owned(), message),
    };
    ExecutionError::FunctionError { function, message }
}

pub fn decode(error: ExecutionError) -> EvalError {
    EvalError::Error(shortened(&match error {
        ExecutionError::FunctionError { function, message } => {
            match function.split_once(' ').unwrap_or((&function, "")) {
                ("@absent", _) => return EvalError::Absent { fact: message },
                ("@unknown", fact) => return EvalError::Unknown { fact: fact.to_owned(), cause: message },
                ("@release", _) => return EvalError::Release(message),
                ("@error", _) => message,
                _ => format!("{function}() failed: {message}"),
            }
        }
        ExecutionError::NoSuchOverload(call) => {
            let types: Vec<_> = call.argument_types().iter().map(|name| readable(name)).collect();
            format!("`{}` is not defined", spell(call.function(), call.is_member_function(), &types))
        }
        ExecutionError::UnsupportedBinaryOperator(_, left, right) => {
            format!("this arithmetic is not defined for {} and {}", left.type_of(), right.type_of())
        }
        ExecutionError::UnexpectedType { got, want } => format!("expected {want}, but the value has type {got}"),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".to_owned(),
        ExecutionError::Overflow(..) => "the result is out of range".to_owned(),
        ExecutionError::DuplicateKey(_) => "a map has the same key twice".to_owned(),
        ExecutionError::UnsupportedKeyType(key) => format!("a value of type {} cannot be a key", key.type_of()),
        other => other.to_string(),
    }))
}
