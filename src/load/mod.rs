//! Files to documents, with source positions.
//!
//! A file is parsed into a `tree`, which `convert` walks against a type's JSON Schema to find every mistake at once.
//! What is left is plain JSON for serde.

mod applied;
mod convert;
mod differences;
mod documents;
mod encrypted;
mod facts;
mod files;
mod fleet;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod identify;
mod json;
mod leniency;
mod limits;
mod machine_config;
mod migrate;
mod policy_tests;
mod root;
pub mod tree;
mod unlike_flux;
mod var_file;
mod variables;

pub use applied::Applied;
pub use documents::{load_documents, load_documents_if_any, load_documents_in};
pub use encrypted::opaque as encrypted_by;
pub use facts::{FactsFile, load_facts, load_facts_in};
pub use files::{Inputs, has_document_name};
pub use fleet::{load_fleet, read_var_file_in};
pub use identify::{is_worth_parsing, kind_of, may_hold_ours};
pub use leniency::is_read_by_plan;
pub use limits::SizeBudget;
pub use migrate::{Migration, migrate};
pub use policy_tests::{LoadedCase, LoadedTests, load_tests};
pub use root::{Root, find_links_out, normalised};
pub use var_file::read_var_files;
pub use variables::{
    KEEP_QUOTES, Unfilled, Variables, closing_brace, default_of, name_length, parse_assignment, substitute,
};

use std::ops::Range;
use std::sync::Arc;

use crate::api::{Location, SourceFile};

fn at(file: &Arc<SourceFile>, bytes: &Range<usize>) -> Location {
    Location::File { file: file.clone(), bytes: bytes.clone() }
}

#[cfg(test)]
mod tests;
