//! Tells our documents from other tools', and from those that were meant to be ours.
//!
//! A policy that is passed over gates nothing. So what looks like ours and cannot be read as ours is an error.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::tree::{self, Tree, template_error};
use super::{at, encrypted};
use crate::api::{API_VERSION, Diagnostic, GROUP, SourceFile, TUPPR_GROUP, closest, schema};

pub const VERSION: &str = "v1alpha1";
const TUPPR_KINDS: [&str; 2] = ["TalosUpgrade", "KubernetesUpgrade"];
/// Kinds of ours that are no input to a plan.
const PASSED_OVER: [&str; 6] = ["ClusterFacts", "UpgradeRun", "PlanReport", "CheckReport", "Fleet", "FleetReport"];

/// A document whose kind is known.
pub(super) struct Identified<'a> {
    pub file: &'a Arc<SourceFile>,
    pub tree: &'a Tree<'a>,
    pub kind: &'static str,
    pub tuppr: bool,
}

/// Whose an `apiVersion` is.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    /// One of the two groups, with any version.
    Us,
    /// Not quite this group.
    NearMiss(&'static str),
    /// A group that has none of our kinds: one of Kubernetes' own, or Talos's.
    Platform,
    /// A template, a variable or a mistake.
    Nobody,
    Another,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Most of a repository is other people's manifests, which need not be parsed.
pub fn is_worth_parsing(text: &str) -> bool {
    static WORDS: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"(?i-u)talgate|tuppr|ENC\[|{}", kinds().collect::<Vec<_>>().join("|"))));
    // Compiling the pattern takes longer than reading a few files of ours.
    text.contains(GROUP) || WORDS.is_match(text)
}

/// For a file that does not parse.
pub fn may_hold_ours(text: &str) -> bool {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?m)^((?i-u:apiVersion|kind)):[ \t]*["']?([^"'\#\n]*)"#));
    let values = |key: &'static str| {
        let lines = LINE.captures_iter(text).map(|line| line.extract().1);
        lines.filter(move |[name, _]| name.eq_ignore_ascii_case(key)).map(|[_, value]| value.trim())
    };
    mentions_a_group(text)
        || (values("kind").any(|kind| input_kind(kind).is_some())
            && values("apiVersion").any(|api_version| owner(api_version) != Owner::Another))
}

pub fn mentions_a_group(text: &str) -> bool {
    text.contains(GROUP) || text.contains(TUPPR_GROUP)
}

fn kinds() -> impl Iterator<Item = &'static str> {
    schema::KINDS.iter().map(|kind| kind.name).chain(PASSED_OVER)
}

/// The kind that is meant, if people write that one.
fn input_kind(written: &str) -> Option<&'static str> {
    kinds().find(|kind| kind.eq_ignore_ascii_case(written.trim()) && !PASSED_OVER.contains(kind))
}

fn owner(api_version: &str) -> Owner {
    static WELL_FORMED: LazyLock<Regex> = LazyLock::new(|| pattern("^([a-z0-9][-.a-z0-9]*/)?[a-z][-a-z0-9]*$"));
    let group = api_version.split('/').next().unwrap_or_default();
    if [GROUP, TUPPR_GROUP].contains(&group) {
        return Owner::Us;
    }
    let lower = api_version[..api_version.floor_char_boundary(4 * TUPPR_GROUP.len())].to_lowercase();
    let is_near = |ours: &&str| {
        let project = ours.split('.').next();
        lower.split(|c: char| !c.is_alphanumeric()).any(|word| Some(word) == project)
            || lower.split('/').any(|part| strsim::damerau_levenshtein(part, ours) <= 3)
    };
    match [GROUP, TUPPR_GROUP].into_iter().find(is_near) {
        Some(ours) => Owner::NearMiss(ours),
        None if !WELL_FORMED.is_match(api_version) => Owner::Nobody,
        None if !group.contains('.') || group.ends_with(".k8s.io") || group == "talos.dev" => Owner::Platform,
        None => Owner::Another,
    }
}

/// The entry whose key is this one, or else was meant to be.
pub fn loosely<'t, 'a>(tree: &'t Tree<'a>, name: &str) -> Option<&'t tree::MapEntry<'a>> {
    let find = |fits: &dyn Fn(&str) -> bool| tree.entries().iter().find(|(key, _)| key.text().is_some_and(fits));
    find(&|key| key == name).or_else(|| find(&|key| closest(key, [name]).is_some()))
}

/// Which of our kinds a document is, if any.
pub fn kind_of(file: &Arc<SourceFile>, tree: &Tree<'_>) -> Result<Option<&'static str>, Diagnostic> {
    Ok(identify(file, tree)?.map(|identified| identified.kind))
}

/// None for a document that is somebody else's.
pub(super) fn identify<'a>(
    file: &'a Arc<SourceFile>,
    tree: &'a Tree<'a>,
) -> Result<Option<Identified<'a>>, Diagnostic> {
    let entries = ["apiVersion", "kind"].map(|name| loosely(tree, name));
    let [api_version, written] = entries.map(|entry| {
        entry.map(|(_, value)| value).filter(|value| !value.is_null()).and_then(Tree::text).unwrap_or_default()
    });
    let [at_version, at_kind] = entries.map(|entry| at(file, &entry.map_or(tree, |(_, value)| value).bytes));
    if encrypted::is_value(api_version) || encrypted::is_value(written) {
        return encrypted::whole(tree).map_or(Ok(None), |error| Err(error.at(at_kind)));
    }
    let owner = owner(api_version);
    let has_body = ["spec", "metadata"].iter().any(|name| loosely(tree, name).is_some());
    let kind = input_kind(written).filter(|_| has_body);
    let is_meant = match owner {
        Owner::Us | Owner::NearMiss(_) => true,
        Owner::Platform | Owner::Nobody => kind.is_some(),
        Owner::Another => false,
    };
    if !is_meant {
        return Ok(None);
    }
    let misspelt = entries.iter().zip(["apiVersion", "kind"]).find_map(|(entry, name)| {
        let (key, _) = entry.filter(|(key, _)| key.text() != Some(name))?;
        let error = Diagnostic::error(format!("this document has no `{name}`, but {:?}", key.text()?));
        Some(error.at(at(file, &key.bytes)).help(format!("write `{name}`")))
    });
    // Without a body or a kind, a key that is like ours is more likely a setting in somebody's values.
    if let Some(error) = misspelt {
        return if has_body || entries[1].is_some() { Err(error) } else { Ok(None) };
    }
    let write_ours = format!("write apiVersion: {API_VERSION}");
    let written_version = entries[0].map(|(_, value)| value).filter(|value| !value.is_null());
    let diagnostic = match (owner, kind.or_else(|| closest(written, kinds()))) {
        (_, Some(kind)) if api_version.contains("${") => {
            Diagnostic::error(format!("the `apiVersion` of this {kind} cannot come from a variable")).help(write_ours)
        }
        // Unquoted, a template is a mapping.
        (_, Some(kind)) if api_version.contains("{{") || written_version.is_some_and(is_nested_mapping) => {
            template_error(format!("the `apiVersion` of this {kind} is a template"))
        }
        (Owner::Us, _) => match api_version.split_once('/').unwrap_or((api_version, "")) {
            (group, VERSION) => {
                let tuppr = group == TUPPR_GROUP;
                let kind = known_kind(written, tuppr).map_err(|diagnostic| diagnostic.at(at_kind))?;
                return Ok(Some(Identified { file, tree, kind, tuppr }));
            }
            (group, _) => Diagnostic::error(format!("unknown apiVersion `{api_version}`"))
                .help(format!("this talgate reads {group}/{VERSION}")),
        },
        (_, Some(kind)) if written_version.is_none() => {
            let error = Diagnostic::error(format!("this {kind} has no `apiVersion`")).at(at_kind);
            return Err(error.help(format!("add apiVersion: {API_VERSION}")));
        }
        (_, kind) => {
            let group = api_version.rsplit_once('/').map_or(api_version, |(group, _)| group);
            let meant = if let Owner::NearMiss(meant) = owner { meant } else { GROUP };
            let diagnostic = match kind {
                Some(kind) => Diagnostic::error(format!("unknown API group in `{api_version}`, for the kind {kind}")),
                None => {
                    Diagnostic::warning(format!("this document is passed over, because its API group is `{group}`"))
                }
            };
            diagnostic.help(format!("did you mean {meant}/{VERSION}?"))
        }
    };
    Err(diagnostic.at(at_version))
}

fn is_nested_mapping(value: &Tree<'_>) -> bool {
    value.entries().iter().any(|(key, _)| key.text().is_none())
}

/// The kind of a document of one of the two groups.
fn known_kind(written: &str, tuppr: bool) -> Result<&'static str, Diagnostic> {
    let is_a_name = !written.is_empty() && written.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let known = kinds().find(|kind| *kind == written);
    Err(match (known, known.or_else(|| closest(written, kinds()))) {
        (Some(kind), _) if !tuppr || TUPPR_KINDS.contains(&kind) => return Ok(kind),
        (Some(kind), _) => Diagnostic::error(format!("{TUPPR_GROUP} has no kind `{kind}`"))
            .help(format!("use apiVersion: {API_VERSION}")),
        (None, Some(meant)) => {
            Diagnostic::error(format!("unknown kind `{written}`")).help(format!("did you mean `{meant}`?"))
        }
        (None, None) if tuppr && is_a_name => Diagnostic::warning(format!("unknown kind `{written}` is passed over")),
        (None, None) => {
            let problem = if written.is_empty() {
                "this document has no `kind`".into()
            } else {
                format!("unknown kind `{written}`")
            };
            let names: Vec<_> = schema::KINDS.iter().map(|kind| kind.name).collect();
            Diagnostic::error(problem).help(format!("the kinds are {}", names.join(", ")))
        }
    })
}
