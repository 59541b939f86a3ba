//! CEL: checking, compiling and evaluating expressions over the facts.
//!
//! `check` turns source into a typed `Term`. `plain` rewrites that for the `cel` crate's evaluator, and `fast` is a
//! shortcut for the common cases. Both read the facts through the tables in `schema`.
//!
//! Each layer uses only itself and those before it:
//!
//! 1. `limits`, `error`, `problem`, `key`, `compare_op`, `range`, `patterns`, `syntax`, `scan_cache`, `quantity`,
//!    `url`, `address`
//! 2. Values and types: `value`, `types`, `schema`, `signatures`, `path`
//! 3. The checked form: `term`, `paths`, `scope`, `lint`
//! 4. The state of an evaluation: `meter`, `bindings`, `fingerprint`
//! 5. The evaluators: `plain`, `fast`
//! 6. What evaluates parts of an expression: `check`, `samples`, `explain`, `partial`, `pins`
//! 7. What the rest of talgate calls: `expression`, `inputs`, `batch`

mod address;
mod batch;
mod bindings;
mod check;
mod compare_op;
mod error;
mod explain;
mod expression;
mod fast;
mod fingerprint;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod inputs;
mod key;
mod limits;
mod lint;
mod meter;
mod partial;
mod path;
mod paths;
mod patterns;
mod pins;
mod plain;
mod problem;
mod quantity;
mod range;
mod samples;
mod scan_cache;
mod schema;
mod scope;
mod signatures;
mod syntax;
mod term;
#[cfg(test)]
mod tests;
mod types;
mod url;
mod value;

pub use batch::{Answer, Answers, BatchCondition, test_all};
pub use bindings::Bindings;
pub use error::EvalError;
pub use explain::Subexpression;
pub use expression::Expression;
pub use inputs::InputFingerprint;
pub use key::Key;
pub use meter::Meter;
pub use paths::Reads;
pub use pins::Pin;
pub use problem::Problem;
pub use scope::{Expect, ExprSite, Scope};
pub use syntax::children;
