//! The variables of one Flux Kustomization, and which of them Git does not hold.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::node::{Body, Node};
use crate::api::{Diagnostic, Location};
use crate::load::{Variables, tree};

/// A ConfigMap or Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// The ConfigMaps and Secrets that a cluster's builds gave.
pub type Stock = BTreeMap<Reference, Arc<Node>>;

#[derive(Clone)]
pub enum Lookup {
    Known {
        value: String,
        at: Option<Location>,
    },
    /// It has a value, or may have one, that cannot be read here. The text says why.
    Unknown(String),
    Unset,
}

pub struct Scope<'a> {
    /// From `vars` and `varFiles`. They stand in for what Git does not hold.
    given: &'a Variables,
    /// In the order in which they win.
    sources: Vec<Source>,
    always: bool,
}

struct Source {
    title: String,
    /// Where `substituteFrom` names it.
    at: Location,
    /// None if Git does not hold it.
    values: Option<HashMap<String, Lookup>>,
    /// It may well not exist at all.
    is_dispensable: bool,
}

impl Reference {
    pub fn of(object: &Node) -> Self {
        Self {
            kind: object.kind().to_owned(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
        }
    }

    /// Those of a Flux Kustomization's `substituteFrom`, which looks in that one's own namespace.
    pub fn all(kustomization: &Node) -> impl Iterator<Item = (Self, &Node)> {
        kustomization.list("spec.postBuild.substituteFrom").iter().map(|entry| {
            let namespace = kustomization.namespace().to_owned();
            (Self { kind: entry.kind().to_owned(), namespace, name: entry.str("name").to_owned() }, entry)
        })
    }
}

impl<'a> Scope<'a> {
    /// For a build that is not Flux's.
    pub fn given(given: &'a Variables) -> Self {
        Self { given, sources: Vec::new(), always: !given.is_empty() }
    }

    pub fn of(kustomization: &Node, stock: &Stock, given: &'a Variables) -> Result<Self, Diagnostic> {
        let mut sources = Vec::new();
        for (reference, entry) in Reference::all(kustomization) {
            let Reference { kind, namespace, name } = &reference;
            let title = format!("the {kind} {namespace}/{name}");
            // What is only a first value may since have been replaced, as by an ExternalSecret.
            let is_enforced = |it: &&Arc<Node>| {
                it.mark("kustomize.toolkit.fluxcd.io/ssa").and_then(Node::text) != Some("IfNotPresent")
            };
            let values =
                stock.get(&reference).filter(is_enforced).map(|object| values_of(object, &title)).transpose()?;
            // A Secret is as a rule made outside Git, so its absence there says nothing.
            let is_dispensable = kind == "ConfigMap"
                && tree::boolean(entry.str("optional")) == Some(true)
                && !stock.contains_key(&reference)
                && !name.contains('<');
            sources.push(Source { title, at: entry.at.clone(), values, is_dispensable });
        }
        if let Some(inline) = kustomization.get("spec.postBuild.substitute") {
            let values = Some(read(inline, "`substitute`", |text| Some(text.to_owned()))?);
            sources.push(Source { title: String::new(), at: inline.at.clone(), values, is_dispensable: false });
        }
        sources.reverse();
        let always = kustomization.str("spec.postBuild.substituteStrategy") == "Always"
            || !given.is_empty() && sources.iter().any(|source| source.values.is_none());
        Ok(Self { given, sources, always })
    }

    /// Without a single variable, Flux does not even fill in defaults.
    pub fn is_active(&self) -> bool {
        let may_have_one = |it: &Source| it.values.as_ref().map_or(!it.is_dispensable, |values| !values.is_empty());
        self.always || self.sources.iter().any(may_have_one)
    }

    /// With it comes a warning if a given value loses, or if something that Git does not hold could win.
    pub fn get(&self, name: &str) -> (Lookup, Option<Diagnostic>) {
        let holder = self.sources.iter().enumerate().find_map(|(at, it)| Some((at, it.values.as_ref()?.get(name)?)));
        let stronger = &self.sources[..holder.map_or(self.sources.len(), |(at, _)| at)];
        let absent = stronger.iter().filter(|source| source.values.is_none()).min_by_key(|it| it.is_dispensable);
        let warning = |absent: &Source| {
            let warning = Diagnostic::warning(format!("Git does not hold {}, which could set `{name}`", absent.title));
            warning
                .at(absent.at.clone())
                .help(format!("if it does, give {name} in this cluster's `vars` in talgate.yaml"))
        };
        match (holder.map(|(_, lookup)| lookup), absent, self.given.get(name)) {
            (Some(known @ Lookup::Known { value, at }), None, given) => {
                let overruled = given.filter(|given| *given != value).map(|_| {
                    let message = format!("Flux uses this value of `{name}`, so the one that was given is not used");
                    Diagnostic { location: at.clone(), ..Diagnostic::warning(message) }
                });
                (known.clone(), overruled)
            }
            (_, _, Some(value)) => (Lookup::Known { value: value.replace('\n', ""), at: None }, None),
            (Some(lookup), absent, None) => (lookup.clone(), absent.map(warning)),
            (None, Some(absent), None) if absent.is_dispensable => (Lookup::Unset, Some(warning(absent))),
            (None, Some(absent), None) => {
                (Lookup::Unknown(format!("may be set by {}, which Git does not hold", absent.title)), None)
            }
            (None, None, None) => (Lookup::Unset, None),
        }
    }
}

fn values_of(object: &Node, title: &str) -> Result<HashMap<String, Lookup>, Diagnostic> {
    let is_secret = object.kind() == "Secret";
    let decode = |text: &str| match is_secret && !text.starts_with("ENC[") {
        true => String::from_utf8(STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?).ok(),
        false => Some(text.to_owned()),
    };
    let mut values = object.get("data").map(|data| read(data, title, decode)).transpose()?.unwrap_or_default();
    if let Some(data) = object.get("stringData").filter(|_| is_secret) {
        values.extend(read(data, title, |text| Some(text.to_owned()))?);
    }
    Ok(values)
}

fn read(
    data: &Node,
    title: &str,
    decode: impl Fn(&str) -> Option<String>,
) -> Result<HashMap<String, Lookup>, Diagnostic> {
    let entry = |(key, node): &(Node, Node)| {
        let name = key.text().unwrap_or_default();
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) || !name.chars().all(is_legal) {
            let error =
                Diagnostic::error(format!("`{name}` in {title} is no name for a variable, so Flux fails the build"));
            return Err(error.at(key.at.clone()).help("use letters, digits and _, and do not start with a digit"));
        }
        let text = match &node.body {
            _ if node.is_null() => Some(String::new()),
            Body::Scalar { text, plain } if !plain || tree::other_type(text).is_none() => decode(text),
            _ => None,
        };
        let place = || node.at.last_set().position();
        let lookup = match text {
            Some(text) if text.contains("ENC[") => Lookup::Unknown(format!("is encrypted in {title}, at {}", place())),
            Some(text) => Lookup::Known { value: text.replace('\n', ""), at: Some(node.at.clone()) },
            None => Lookup::Unknown(format!("is no string at {}, so Kubernetes refuses it", place())),
        };
        Ok((name.to_owned(), lookup))
    };
    data.entries().iter().map(entry).collect()
}
