//! Mappings: unknown, repeated and missing fields.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{ANY, Converted, Converter, is_any, unknown_fact};
use crate::api::{Diagnostic, DiagnosticKind, closest};
use crate::load::leniency;
use crate::load::tree::Tree;

impl Converter<'_> {
    pub(super) fn mapping(&mut self, tree: &Tree<'_>, schema: &Value) -> Converted {
        let fields = schema["properties"].as_object();
        let others = schema.get("additionalProperties").unwrap_or(&ANY);
        let mut values = Map::new();
        let mut seen = HashSet::new();
        // Fields that have no value, for a reason that was reported.
        let mut explained = HashSet::new();
        for (key, value) in tree.entries() {
            if self.has_stopped() {
                return Converted::Dropped;
            }
            let Some(mut name) = self.key(key) else { continue };
            if !seen.insert(name.clone()) {
                let begins_document = matches!(name.as_str(), "apiVersion" | "kind");
                let help = if begins_document { "put a line of --- between documents" } else { "keep one of them" };
                self.report(key, Diagnostic::error(format!("`{name}` is set twice")).help(help));
                continue;
            }
            if *others == false && !fields.is_some_and(|fields| fields.contains_key(&name)) {
                match self.unknown_field(tree, key, &name, schema) {
                    UnknownField::Meant(meant) => name = meant,
                    UnknownField::Replaced => {
                        explained.extend(["talos", "kubernetes"].map(str::to_owned));
                        continue;
                    }
                    UnknownField::Other => continue,
                }
            }
            let field = fields.and_then(|fields| fields.get(&name));
            let schema = field.unwrap_or(others);
            let length = self.path.len();
            self.path = self.path_to(&name);
            match self.value(value, schema) {
                Converted::Value(value) => drop(values.insert(name, value)),
                Converted::Null if is_any(schema) || unknown_fact(schema).is_some() => {
                    values.insert(name, Value::Null);
                }
                Converted::Null if field.is_some() => {
                    if leniency::holds_only_gates(&self.path) || leniency::holds_only_gates(&self.path[..length]) {
                        let warning =
                            Diagnostic::warning(format!("`{}` has no value, so it limits nothing", self.path));
                        self.report(key, warning.help("give it one, or remove it"));
                    }
                    self.forget_positions();
                }
                Converted::Null => {
                    let error = Diagnostic::error(format!("`{name}` has no value"));
                    self.report(key, error.help("for an empty string, write \"\""));
                }
                Converted::Dropped => drop(explained.insert(name)),
            }
            self.path.truncate(length);
        }
        let mut complete = true;
        for name in required(schema) {
            if values.contains_key(name) {
                continue;
            }
            if !explained.contains(name) {
                self.missing_field(tree, name, schema);
            }
            match leniency::stand_in(name, tree.bytes.start).filter(|value| fits(value, &schema["properties"][name])) {
                Some(value) => drop(values.insert(name.to_owned(), value)),
                None => complete = false,
            }
        }
        if complete { Converted::Value(values.into()) } else { Converted::Dropped }
    }

    fn key(&mut self, key: &Tree<'_>) -> Option<String> {
        let Some(text) = key.text().filter(|_| !key.tagged) else {
            self.report(key, Diagnostic::error("a key must be a plain string"));
            return None;
        };
        Some(self.fill(key, text, true)?.into_owned())
    }

    fn path_to(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) }
    }

    fn unknown_field(&mut self, tree: &Tree<'_>, key: &Tree<'_>, name: &str, schema: &Value) -> UnknownField {
        let path = self.path_to(name);
        let names = || schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let is_upgrade_spec = schema["properties"].get("healthChecks").is_some();
        if let Some(new) = leniency::replacement(&path).filter(|_| is_upgrade_spec) {
            let error = Diagnostic::error(format!("unknown field `{path}`, and ignoring it would change the plan"));
            self.report(key, error.help(format!("the field is {new}")));
            return if matches!(name, "version" | "target" | "image") {
                UnknownField::Replaced
            } else {
                UnknownField::Other
            };
        }
        let meant = closest(name, names());
        // A field that was indented too little or too much.
        let inner = names().find(|outer| schema["properties"][outer]["properties"].get(name).is_some());
        let help = match (meant, inner) {
            (Some(meant), _) => format!("did you mean `{meant}`?"),
            (None, Some(outer)) => format!("`{name}` belongs under `{outer}`"),
            (None, None) => format!("the fields here are {}", names().collect::<Vec<_>>().join(", ")),
        };
        let matters = meant.is_some_and(|meant| leniency::is_gate(meant) || required(schema).any(|it| it == meant))
            || leniency::is_gate(name)
            || leniency::holds_only_gates(&self.path);
        if self.lenient && !matters {
            let warning = Diagnostic::warning(format!("unknown field `{path}` is ignored")).help(help);
            let has_hint = meant.or(inner).is_some();
            self.report(key, warning.of_kind(DiagnosticKind::IgnoredField { path: path.into(), has_hint }));
            return UnknownField::Other;
        }
        self.report(key, Diagnostic::error(format!("unknown field `{path}`")).help(help));
        meant
            .filter(|meant| tree.get(meant).is_none())
            .map_or(UnknownField::Other, |meant| UnknownField::Meant(meant.into()))
    }

    fn missing_field(&mut self, tree: &Tree<'_>, name: &str, schema: &Value) {
        let empty = tree.entries().iter().map(|(key, _)| key).find(|key| key.text() == Some(name));
        let error = Diagnostic::error(match empty {
            Some(_) => format!("`{}` has no value", self.path_to(name)),
            None => format!("{} needs the field `{name}`", self.subject()),
        });
        let help = schema["properties"][name]["description"].as_str().map(|text| format!("{name}: {text}"));
        let in_spec = empty.is_none() && self.path == "spec";
        let kind = if in_spec { DiagnosticKind::MissingSpecField } else { DiagnosticKind::Other };
        self.report(empty.unwrap_or(tree), Diagnostic { help, kind, ..error });
    }
}

enum UnknownField {
    /// A misspelling of this field, as which it is checked.
    Meant(String),
    /// An old way to state the target.
    Replaced,
    Other,
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Stand-ins go by the name of a field, and two fields of one name may have different schemas.
fn fits(stand_in: &Value, schema: &Value) -> bool {
    required(schema).all(|name| stand_in.get(name).is_some()) && schema.get("format").is_none()
}
