//! Scalars take their type from the schema, so `1.30` and `no` keep their text where a string is wanted.

use std::borrow::Cow;

use serde_json::{Number, Value};

use super::{Converted, Converter, alternative, is_any};
use crate::api::time::parse_time;
use crate::api::{Diagnostic, Minor, SampleValue, Version, closest};
use crate::load::tree::{Shape, Tree, boolean, find_template, other_type, parse_text, spells_null, template_error};
use crate::load::variables::{KEEP_QUOTES, LONGEST_TRIMMED, MAX_NESTING, Unfilled, substitute};
use crate::load::{leniency, unlike_flux};

impl Converter<'_> {
    pub(super) fn scalar(&mut self, tree: &Tree<'_>, written: &str, plain: bool, schema: &Value) -> Converted {
        let string = alternative(schema, "string");
        let is_free_text = string.is_some_and(|it| it.get("enum").is_none()) && !leniency::is_duration(&self.path);
        let Some(text) = self.fill(tree, written, is_free_text) else { return Converted::Dropped };
        let filled = text != written;
        if plain && spells_null(&text) {
            return Converted::Null;
        }
        if is_any(schema) {
            return Converted::Value(if plain { untyped(&text) } else { text.into() });
        }
        // Flux fills in variables after kustomize has dropped any quotes around them.
        if plain || filled {
            if let Some(value) = boolean(&text).filter(|_| alternative(schema, "boolean").is_some()) {
                return Converted::Value(value.into());
            }
            if let Some((value, schema)) = integer(&text).zip(alternative(schema, "integer")) {
                return self.integer(tree, value, schema);
            }
        }
        if self.positions.is_some() && find_template(&text).is_some() && leniency::is_read_by_plan(&self.path) {
            return self.refuse(tree, template_error("this is a template, not a value"));
        }
        if let Some(found) = other_type(&text).filter(|_| self.is_applied && plain && string.is_some()) {
            let error = format!("{} is applied as {found}, `{text}`, and Kubernetes refuses that", self.subject());
            return self.refuse(tree, Diagnostic::error(error).help(format!("put it in quotes; {KEEP_QUOTES}")));
        }
        if let Some(schema) = string {
            let is_plain_file = !self.is_applied && self.filled_from.is_none() && written.contains('$');
            let variables = self.variables.filter(|_| is_plain_file && leniency::is_read_by_plan(&self.path));
            if let Some(warning) = variables.and_then(|it| unlike_flux::of_string(written, &text, it)) {
                self.report(tree, warning);
            }
            return self.string(tree, &text, schema);
        }
        if filled && let Some(outcome) = self.filled_structure(tree, &text, schema) {
            return outcome;
        }
        self.mismatch(tree, schema, &format!("`{text}`"))
    }

    /// The text with its variables filled in. Where the plan does not read it, free text may keep an unfilled one.
    pub(super) fn fill<'t>(&mut self, tree: &Tree<'_>, text: &'t str, is_free_text: bool) -> Option<Cow<'t, str>> {
        let Some(variables) = self.variables.filter(|_| text.contains("${") && self.filled_from.is_none()) else {
            return Some(text.into());
        };
        let error = match substitute(text, variables, &mut self.budget) {
            Ok(filled) => return Some(filled.into()),
            Err(Unfilled::OverBudget) => return None,
            Err(_) if !leniency::is_read_by_plan(&self.path) => return is_free_text.then_some(text.into()),
            Err(Unfilled::Missing(name)) => {
                let similar = closest(&name, variables.keys().map(String::as_str));
                let hint = similar.map(|similar| format!("; `{similar}` has one")).unwrap_or_default();
                Diagnostic::error(format!("the variable `{name}` has no value{hint}"))
                    .help(format!("pass --var {name}=VALUE, or --var-file FILE"))
            }
            Err(Unfilled::TooLongToTrim(name)) => {
                let error = format!("`{name}` or its pattern is over the limit of {LONGEST_TRIMMED} bytes for # and %");
                Diagnostic::error(error).help("set a variable to the part that you need")
            }
            Err(Unfilled::TooDeep) => {
                let error = format!("defaults are nested deeper than the limit of {MAX_NESTING} levels");
                Diagnostic::error(error).help("look for a `}` that is missing")
            }
            Err(Unfilled::Malformed(inner)) => Diagnostic::error(format!("cannot fill in `${{{inner}}}`"))
                .help("write ${NAME} or ${NAME:=default}, or $${ for a literal ${"),
        };
        self.report(tree, error);
        None
    }

    /// A variable may hold a whole list or mapping.
    fn filled_structure(&mut self, tree: &Tree<'_>, text: &str, schema: &Value) -> Option<Converted> {
        let (documents, None) = parse_text(text) else { return None };
        let [structure @ Tree { shape: Shape::List(_) | Shape::Map(_), .. }] = documents.as_slice() else {
            return None;
        };
        self.filled_from = Some(tree.bytes.clone());
        let outcome = self.value(structure, schema);
        self.filled_from = None;
        Some(outcome)
    }

    fn integer(&mut self, tree: &Tree<'_>, value: i64, schema: &Value) -> Converted {
        let least = schema["minimum"].as_i64().unwrap_or(i64::MIN);
        let most = if schema["format"] == "uint32" { i32::MAX.into() } else { i64::MAX };
        let bound = match value {
            _ if value < least => format!("at least {least}"),
            _ if value > most => format!("at most {most}"),
            _ => return Converted::Value(value.into()),
        };
        self.refuse(tree, Diagnostic::error(format!("{} must be {bound}, not {value}", self.subject())))
    }

    fn string(&mut self, tree: &Tree<'_>, text: &str, schema: &Value) -> Converted {
        let choices: Vec<_> = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        if !choices.is_empty() && !choices.contains(&text) {
            let error = format!("{} must be one of {}, not `{text}`", self.subject(), choices.join(", "));
            let meant = closest(text, choices);
            let help = meant.map(|meant| format!("did you mean `{meant}`?"));
            self.report(tree, Diagnostic { help, ..Diagnostic::error(error) });
            return meant.map_or(Converted::Dropped, |meant| Converted::Value(meant.into()));
        }
        let problem = match schema["format"].as_str() {
            Some("version") => text.parse::<Version>().err().map(|error| error.to_string()),
            Some("minor") => text.parse::<Minor>().err().map(|error| error.to_string()),
            Some("sample") => text.parse::<SampleValue>().err().map(|error| error.to_string()),
            Some("date-time") => parse_time(text).err().map(|error| error.to_string()),
            _ => None,
        };
        match problem {
            Some(problem) => self.refuse(tree, Diagnostic::error(problem)),
            None => Converted::Value(text.into()),
        }
    }
}

/// YAML's versions disagree on what `010` is, so it is no number here.
fn integer(text: &str) -> Option<i64> {
    text.parse::<Number>().ok()?.as_i64()
}

/// A plain scalar where no schema says what it is. Only JSON's spellings are anything but strings.
fn untyped(text: &str) -> Value {
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
            text.parse().map_or_else(|_| text.into(), Value::Number)
        }
        _ => text.into(),
    }
}
