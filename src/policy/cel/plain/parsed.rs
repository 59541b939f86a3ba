//! Versions, patterns and ranges as values of the crate's evaluator.

use std::any::Any;

use cel::common::types::{DYN_TYPE, Type};
use cel::common::value::{StaticVal, Val};

use super::aliases::Boxed;
use crate::api::Version;
use crate::policy::cel::schema;
use crate::policy::cel::term::Literal;

/// A version, or a literal that was parsed on loading.
#[derive(Clone, Debug)]
pub struct ParsedLiteral(pub Literal);

pub fn as_version<'b>(value: &'b (dyn Val + '_)) -> Option<&'b Version> {
    match value.downcast_ref() {
        Some(ParsedLiteral(Literal::Version(version))) => Some(version),
        _ => None,
    }
}

impl Val for ParsedLiteral {
    fn get_type(&self) -> &Type {
        if matches!(self.0, Literal::Version(_)) { &schema::VERSION.runtime_type } else { Self::cel_type() }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for ParsedLiteral {}
