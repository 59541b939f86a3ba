//! Carries a `Failure` through the crate's evaluator, and rewords the crate's own errors.

use cel::ExecutionError;
use cel::common::value::Val;

use crate::policy::cel::Failure;
use crate::policy::cel::signatures::spell;

pub type Outcome<T> = Result<T, ExecutionError>;

/// In bytes, of a message or a key. A plan may keep one for each node.
pub const LONGEST_TEXT: usize = 4096;

/// Leaves out the middle of a text that is too long.
pub fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_TEXT {
        return text.to_owned();
    }
    let kept = (LONGEST_TEXT - "...".len()) / 2;
    format!("{}...{}", &text[..text.floor_char_boundary(kept)], &text[text.ceil_char_boundary(text.len() - kept)..])
}

pub fn error(message: impl Into<String>) -> ExecutionError {
    encode(Failure::Error(message.into()))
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
pub fn encode(failure: Failure) -> ExecutionError {
    let (function, message) = match failure {
        Failure::Absent { fact } => ("@absent".to_owned(), fact),
        Failure::Unknown { fact, cause } => (format!("@unknown {fact}"), cause),
        Failure::Release(advice) => ("@release".to_owned(), advice),
        Failure::Error(message) => ("@error".to_owned(), message),
    };
    ExecutionError::FunctionError { function, message }
}

pub fn decode(error: ExecutionError) -> Failure {
    Failure::Error(shortened(&match error {
        ExecutionError::FunctionError { function, message } => {
            match function.split_once(' ').unwrap_or((&function, "")) {
                ("@absent", _) => return Failure::Absent { fact: message },
                ("@unknown", fact) => return Failure::Unknown { fact: fact.to_owned(), cause: message },
                ("@release", _) => return Failure::Release(message),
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
