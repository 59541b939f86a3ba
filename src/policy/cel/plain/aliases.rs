//! Short names for the types of the crate's values and functions.

use cel::common::value::{CowVal, Val};

use super::errors::ExecResult;

pub type Boxed<'v> = Box<dyn Val + 'v>;

pub type CallArgs<'b, 'v> = Vec<CowVal<'b, 'v>>;

pub type CallResult<'b, 'v> = ExecResult<CowVal<'b, 'v>>;
