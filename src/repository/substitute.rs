//! Flux's `postBuild`: variables are filled in on the text that kustomize printed, and that text is parsed again.
//!
//! A value that is not known becomes a mark. It may pass through further Kustomizations, and is an error only if it
//! comes to stand where the plan reads it.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::manifest::pattern;
use super::node::{Body, Node};
use super::trace::carry_over;
use super::variables::{Lookup, Scope};
use crate::api::{Diagnostic, Location};
use crate::load::{self, SizeBudget, Unfilled, Variables};

/// It needs no quotes anywhere in a scalar.
pub static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"<unknown\.([A-Za-z0-9_]+)>"));

/// Why the variables of one cluster's marks are not known.
#[derive(Default)]
pub struct Causes(HashMap<String, Cause>);

#[derive(Clone)]
pub struct Cause {
    pub error: Diagnostic,
    /// Flux has no value either, so its build fails wherever the variable stands.
    pub fails_flux: bool,
}

impl Causes {
    /// Of the first mark in a text.
    pub fn of(&self, text: &str) -> Option<&Cause> {
        self.0.get(&MARK.captures(text)?[1])
    }

    fn mark(&mut self, name: &str, error: Diagnostic, fails_flux: bool) -> String {
        self.0.entry(name.to_owned()).or_insert(Cause { error, fails_flux });
        format!("<unknown.{name}>")
    }
}

pub fn has_variables(text: &str) -> bool {
    text.contains("${") || text.contains("$$")
}

pub struct Filler<'a> {
    pub scope: &'a Scope<'a>,
    pub causes: &'a mut Causes,
    pub budget: &'a mut SizeBudget,
    pub warnings: Vec<Diagnostic>,
    /// Where the longest value that was filled in is set, and its length.
    pub longest: Option<(usize, Location)>,
}

impl Filler<'_> {
    /// `object` is what `text` parses to, with its places.
    pub fn object(&mut self, text: &str, mut object: Node) -> Result<Node, Diagnostic> {
        let filled = self.text(text, true);
        let parsed = Node::parse(&filled, &object.at).filter(|node| matches!(node.body, Body::Map(_)));
        let Some(mut parsed) = parsed.filter(|_| !self.budget.is_exceeded()) else { return Err(self.blame(&object)) };
        object.each_scalar(&mut |text, at| {
            if text.contains("${") {
                self.longest = None;
                self.text(text, true);
                if let Some((_, set_at)) = self.longest.take() {
                    *at = at.set_by(&set_at);
                }
            }
        });
        carry_over(&mut parsed, &object);
        Ok(parsed)
    }

    fn blame(&mut self, object: &Node) -> Diagnostic {
        if self.budget.is_exceeded() {
            return SizeBudget::refusal().at(object.at.clone());
        }
        let culprit = object.descendants().find_map(|node| {
            let Body::Scalar { text, plain: true } = &node.body else { return None };
            self.longest = None;
            let is_broken =
                text.contains("${") && Node::parse(&format!("key: {}", self.text(text, true)), &node.at).is_none();
            is_broken
                .then(|| self.longest.take().map_or_else(|| node.at.clone(), |(_, set_at)| node.at.set_by(&set_at)))
        });
        Diagnostic::error("with its variables filled in this is not valid YAML, so Flux fails the build")
            .at(culprit.unwrap_or_else(|| object.at.clone()))
            .help(load::KEEP_QUOTES)
    }

    /// Within a default, `$$` is no escape.
    fn text(&mut self, text: &str, escapes: bool) -> String {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            filled += before;
            let Some(inner) = after.strip_prefix('{') else {
                filled.push('$');
                rest = after.strip_prefix('$').filter(|_| escapes).unwrap_or(after);
                continue;
            };
            match load::closing_brace(inner) {
                Ok(end) => {
                    filled += &self.expression(&inner[..end]);
                    rest = &inner[end + 1..];
                }
                Err(_) => {
                    filled += &self.malformed(inner.lines().next().unwrap_or_default());
                    // Looking for the end of each later one would take quadratic time.
                    return filled + inner;
                }
            }
        }
        filled + rest
    }

    fn expression(&mut self, inner: &str) -> String {
        let unprefixed = inner.strip_prefix('#').unwrap_or(inner);
        let (name, operation) = unprefixed.split_at(load::name_length(unprefixed));
        if name.is_empty() {
            return self.malformed(inner);
        }
        let (lookup, warning) = self.scope.get(name);
        self.warnings.extend(warning);
        let give = format!("give {name} in this cluster's `vars` or `varFiles` in talgate.yaml");
        let (value, at) = match lookup {
            Lookup::Unknown(cause) => {
                let error = Diagnostic::error(format!("the variable `{name}` {cause}"));
                return self.causes.mark(name, error.help(format!("{give}, or keep it in a ConfigMap in Git")), false);
            }
            Lookup::Known { value, at } => (Some(value), at),
            Lookup::Unset => (None, None),
        };
        if let Some(default) = load::default_of(operation).filter(|_| value.as_deref().is_none_or(str::is_empty)) {
            return self.text(default, false);
        }
        let Some(value) = value else {
            let error = Diagnostic::error(format!("the variable `{name}` has no value"));
            return self.causes.mark(
                name,
                error.help(format!("set it in the Kustomization's `postBuild`, or {give}")),
                true,
            );
        };
        if let Some(at) = at.filter(|_| self.longest.as_ref().is_none_or(|(length, _)| *length < value.len())) {
            self.longest = Some((value.len(), at));
        }
        // No part of an unknown value is known.
        let is_unknown = MARK.is_match(&value);
        let written = format!("${{{}}}", if is_unknown { name } else { inner });
        match load::substitute(&written, &Variables::from([(name.to_owned(), value)]), self.budget) {
            Ok(filled) => filled,
            Err(Unfilled::OverBudget) => String::new(),
            Err(_) => self.malformed(inner),
        }
    }

    fn malformed(&mut self, inner: &str) -> String {
        let error = Diagnostic::error(format!("cannot fill in `${{{}}}`", &inner[..inner.floor_char_boundary(60)]));
        let name = format!("_{}", self.causes.0.len());
        self.causes.mark(&name, error.help("write ${NAME} or ${NAME:=default}, or $${ for a literal ${"), true)
    }
}
