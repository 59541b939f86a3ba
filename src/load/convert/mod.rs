//! Walks a tree against a JSON Schema. It reports every mistake, and gives JSON that fits the schema.

mod mapping;
mod scalar;

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::limits::{self, SizeBudget};
use super::tree::{QUOTE_IT, Shape, Tree, VALUE_SIZE, template_error};
use super::{Variables, at};
use crate::api::{Diagnostic, SourceFile};

/// The schema that allows any value.
pub static ANY: Value = Value::Bool(true);

pub struct Converter<'a> {
    file: &'a Arc<SourceFile>,
    diagnostics: &'a mut Vec<Diagnostic>,
    /// None: `${NAME}` is plain text.
    pub variables: Option<&'a Variables>,
    /// Whether an unknown field is only a warning, where that is safe.
    pub lenient: bool,
    /// Whether a scalar has the type that YAML gives it, as it has for Kubernetes, and not that of the schema.
    pub is_applied: bool,
    /// Where each value was written, if that is wanted.
    pub positions: Option<HashMap<String, Range<usize>>>,
    /// Only recording positions and filling in variables draw on it, so facts files do not.
    pub budget: SizeBudget,
    path: String,
    /// The scalar whose variable gave the structure that is being read.
    filled_from: Option<Range<usize>>,
}

/// What became of one value.
enum Converted {
    Value(Value),
    Null,
    /// It cannot be used. If that matters, it has been reported.
    Dropped,
}

impl<'a> Converter<'a> {
    pub fn new(file: &'a Arc<SourceFile>, diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        let (budget, path) = Default::default();
        Self {
            file,
            diagnostics,
            variables: None,
            lenient: false,
            is_applied: false,
            positions: None,
            budget,
            path,
            filled_from: None,
        }
    }

    /// What can be read of `tree`. None comes with an error.
    pub fn read<T: DeserializeOwned>(&mut self, tree: &Tree<'_>, schema: &Value) -> Option<T> {
        let errors = |diagnostics: &[Diagnostic]| diagnostics.iter().any(Diagnostic::is_error);
        let reported = self.diagnostics.len();
        let problem = match self.value(tree, schema) {
            _ if self.budget.is_exceeded() => {
                limits::report(self.diagnostics, SizeBudget::refusal().at(at(self.file, &tree.bytes)));
                return None;
            }
            _ if limits::has_too_many(self.diagnostics) => return None,
            Converted::Value(value) => match serde_json::from_value(value) {
                Ok(read) => return Some(read),
                Err(error) => error.to_string(),
            },
            Converted::Null | Converted::Dropped => "it is empty".to_owned(),
        };
        if !errors(&self.diagnostics[reported..]) {
            self.report(tree, Diagnostic::error(format!("this document cannot be read: {problem}")));
        }
        None
    }

    fn value(&mut self, tree: &Tree<'_>, schema: &Value) -> Converted {
        if let Some(positions) = &mut self.positions {
            if !self.budget.take(VALUE_SIZE + self.path.len() + tree.text().map_or(0, str::len)) {
                return Converted::Dropped;
            }
            positions.insert(self.path.clone(), self.filled_from.clone().unwrap_or(tree.bytes.clone()));
        }
        if tree.tagged {
            let error = Diagnostic::error("YAML reads a leading `!` as a tag, and would drop it from the value");
            return self.refuse(tree, error.help(QUOTE_IT));
        }
        match &tree.shape {
            Shape::Scalar { text, plain } => self.scalar(tree, text, *plain, schema),
            Shape::List(items) => match alternative(schema, "array") {
                Some(schema) => self.list(items, schema.get("items").unwrap_or(&ANY)),
                None => self.mismatch(tree, schema, "a list"),
            },
            Shape::Map(_) if self.file.text.get(tree.bytes.start..).is_some_and(|raw| raw.starts_with("{{")) => {
                self.refuse(tree, template_error("this is a template, not YAML"))
            }
            Shape::Map(_) => {
                let unknown = unknown_fact(schema).filter(|_| tree.get("unknown").is_some());
                match unknown.or_else(|| alternative(schema, "object").filter(|&found| !is_unknown_fact(found))) {
                    Some(schema) => self.mapping(tree, schema),
                    None => self.mismatch(tree, schema, "a mapping"),
                }
            }
        }
    }

    fn list(&mut self, items: &[Tree<'_>], schema: &Value) -> Converted {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            if self.has_stopped() {
                return Converted::Dropped;
            }
            // Positions go by the index that an item has in the result.
            let length = self.path.len();
            let _ = write!(self.path, "[{}]", values.len());
            match self.value(item, schema) {
                Converted::Value(value) => values.push(value),
                Converted::Null if is_any(schema) => values.push(Value::Null),
                Converted::Null => self.report(item, Diagnostic::error("this list item is empty").help("remove it")),
                Converted::Dropped => self.forget_positions(),
            }
            self.path.truncate(length);
        }
        Converted::Value(values.into())
    }

    fn forget_positions(&mut self) {
        if let Some(positions) = &mut self.positions {
            positions.remove(&self.path);
        }
    }

    fn mismatch(&mut self, tree: &Tree<'_>, schema: &Value, found: &str) -> Converted {
        let names = [
            ("object", "a mapping"),
            ("array", "a list"),
            ("integer", "a whole number"),
            ("boolean", "true or false"),
            ("string", "a string"),
        ];
        let allowed = |kind| alternative(schema, kind).is_some_and(|found| !is_unknown_fact(found));
        let expected: Vec<_> = names.into_iter().filter(|(kind, _)| allowed(kind)).map(|(_, name)| name).collect();
        let error = Diagnostic::error(format!("{} must be {}, not {found}", self.subject(), expected.join(" or ")));
        let error = match &tree.shape {
            Shape::Scalar { plain: false, .. } if allowed("integer") || allowed("boolean") => {
                error.help("write it without quotes")
            }
            Shape::Map(_) | Shape::Scalar { .. } if allowed("array") => error.help("start each item with `- `"),
            Shape::Map(_) | Shape::List(_) if allowed("string") => error.help(QUOTE_IT),
            _ => error,
        };
        self.refuse(tree, error)
    }

    /// The value that is being read, for a message.
    fn subject(&self) -> String {
        if self.path.is_empty() { "the document".to_owned() } else { format!("`{}`", self.path) }
    }

    fn refuse(&mut self, tree: &Tree<'_>, error: Diagnostic) -> Converted {
        self.report(tree, error);
        Converted::Dropped
    }

    fn report(&mut self, tree: &Tree<'_>, diagnostic: Diagnostic) {
        // Once the budget is spent, values are dropped unread. They must not be reported as missing.
        if !self.budget.is_exceeded() {
            let place = at(self.file, self.filled_from.as_ref().unwrap_or(&tree.bytes));
            limits::report(self.diagnostics, diagnostic.at(place));
        }
    }

    fn has_stopped(&self) -> bool {
        self.budget.is_exceeded() || limits::has_too_many(self.diagnostics)
    }
}

fn is_any(schema: &Value) -> bool {
    ["type", "anyOf", "oneOf"].iter().all(|key| schema.get(key).is_none())
}

fn find_alternative<'s>(schema: &'s Value, wanted: &impl Fn(&Value) -> bool) -> Option<&'s Value> {
    match schema.get("anyOf").or_else(|| schema.get("oneOf")).and_then(Value::as_array) {
        Some(alternatives) => alternatives.iter().find_map(|schema| find_alternative(schema, wanted)),
        None => wanted(schema).then_some(schema),
    }
}

/// The first alternative of `schema` that allows a JSON type.
fn alternative<'s>(schema: &'s Value, kind: &str) -> Option<&'s Value> {
    find_alternative(schema, &|schema| match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(|allowed| allowed == kind),
        Value::Null => true,
        allowed => allowed == kind,
    })
}

/// The alternative `{unknown: <cause>}` of a `Fact`.
fn unknown_fact(schema: &Value) -> Option<&Value> {
    find_alternative(schema, &is_unknown_fact)
}

fn is_unknown_fact(schema: &Value) -> bool {
    schema["required"][0] == "unknown"
}
