//! Encrypted files, which may hide a policy. SOPS leaves the keys readable, and they tell whose a document is.

use serde_json::Value;

use super::leniency::is_read_by_plan;
use super::tree::Tree;
use crate::api::schema::{self, Manifest};
use crate::api::{Diagnostic, KubernetesUpgradeSpec, ReleaseCatalogSpec, TalosUpgradeSpec, UpgradePolicySpec};

/// A misspelt field must not make a document somebody else's.
const KNOWN_PER_UNKNOWN: usize = 4;
const DECRYPT: &str = "pipe in the output of `sops --decrypt`, or let `encrypted_regex` in .sops.yaml name only \
    `^(data|stringData)$`; if it is not for talgate, leave it out with --exclude GLOB";

/// How files begin whose tools leave nothing to go by.
const OPAQUE: [(&[u8], &str); 5] = [
    (b"\0GITCRYPT\0", "git-crypt"),
    (b"$ANSIBLE_VAULT;", "Ansible Vault"),
    (b"age-encryption.org/", "age"),
    (b"-----BEGIN AGE ENCRYPTED FILE-----", "age"),
    (b"-----BEGIN PGP MESSAGE-----", "PGP"),
];

pub fn is_value(text: &str) -> bool {
    text.starts_with("ENC[")
}

/// The tool that has encrypted a file, keys and all.
pub fn opaque(bytes: &[u8]) -> Option<&'static str> {
    OPAQUE.iter().find(|(start, _)| bytes.starts_with(start)).map(|&(_, tool)| tool)
}

/// Whether SOPS has taken a whole file for one value.
pub fn is_one_value(tree: &Tree<'_>) -> bool {
    tree.entries().len() == 2 && tree.get("sops").is_some() && tree.text_at(&["data"]).is_some_and(is_value)
}

/// For a file of which nothing can be told. Most are somebody's secrets, unless the user has named this one.
pub fn unreadable(tool: &str, named: bool) -> Diagnostic {
    let message = format!("{tool} has encrypted this file, so no policy in it is read");
    let diagnostic = if named { Diagnostic::error(message) } else { Diagnostic::warning(message) };
    diagnostic.help("decrypt it, or leave it out with --exclude GLOB")
}

/// The error for a document whose type is encrypted, if its fields are those of one of our kinds.
pub fn whole(tree: &Tree<'_>) -> Option<Diagnostic> {
    static SCHEMAS: std::sync::LazyLock<[Value; 4]> = std::sync::LazyLock::new(|| {
        [
            schema::of::<Manifest<UpgradePolicySpec>>(),
            schema::of::<Manifest<TalosUpgradeSpec>>(),
            schema::of::<Manifest<KubernetesUpgradeSpec>>(),
            schema::of::<Manifest<ReleaseCatalogSpec>>(),
        ]
    });
    let fits = |spec: &Tree<'_>| {
        spec.text().is_some_and(is_value)
            || SCHEMAS.iter().any(|schema| {
                let (known, unknown) = count_fields(spec, &schema["properties"]["spec"]);
                known > 0 && known >= unknown * KNOWN_PER_UNKNOWN
            })
    };
    let items = tree.get("items").map_or(&[][..], Tree::items);
    let is_ours = [tree].into_iter().chain(items).filter_map(|it| it.get("spec")).any(fits);
    let message = "SOPS has encrypted this document whole, and its fields are those of an upgrade or a policy";
    is_ours.then(|| Diagnostic::error(message).help(DECRYPT))
}

/// How many fields the schema knows, and how many it does not.
fn count_fields(tree: &Tree<'_>, schema: &Value) -> (usize, usize) {
    let in_items = tree.items().iter().map(|item| count_fields(item, &schema["items"]));
    let in_entries = tree.entries().iter().map(|(key, value)| match &schema["properties"][key.text().unwrap_or("")] {
        Value::Null if schema["type"] == "object" && schema.get("properties").is_none() => (0, 0),
        Value::Null => (0, 1),
        field => {
            let (known, unknown) = count_fields(value, field);
            (known + 1, unknown)
        }
    });
    in_items.chain(in_entries).fold((0, 0), |sum, next| (sum.0 + next.0, sum.1 + next.1))
}

/// The first encrypted value that a plan would read, in a document of ours.
pub fn in_part<'t>(tree: &'t Tree<'t>) -> Option<(&'t Tree<'t>, Diagnostic)> {
    fn find<'t>(tree: &'t Tree<'t>, path: &str) -> Option<&'t Tree<'t>> {
        if let Some(text) = tree.text() {
            return (is_value(text) && is_read_by_plan(path)).then_some(tree);
        }
        let within = |(key, value): &'t (Tree<'t>, Tree<'t>)| find(value, &format!("{path}.{}", key.text()?));
        let in_items = || tree.items().iter().find_map(|item| find(item, &format!("{path}[]")));
        tree.entries().iter().find_map(within).or_else(in_items)
    }
    tree.get("sops")?;
    let value = ["metadata", "spec"].into_iter().find_map(|name| find(tree.get(name)?, name))?;
    Some((value, Diagnostic::error("SOPS has encrypted this value, and the plan depends on it").help(DECRYPT)))
}
