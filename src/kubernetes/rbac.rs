//! The RBAC rules that talgate asks for when a request is forbidden.

use std::fmt;

/// It is shown as advice, with the rule in YAML that can be pasted into a role.
#[derive(Clone, Debug, PartialEq)]
pub enum MissingRule {
    /// To get, list and watch one resource.
    Read { group: String, plural: String },
    /// For fewer or other verbs, and perhaps for one object only.
    Verbs { group: &'static str, plurals: Vec<&'static str>, name: Option<String>, verbs: &'static [&'static str] },
    /// To get a path that is no resource.
    Path(&'static str),
}

impl fmt::Display for MissingRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = match self {
            Self::Read { group, plural } => {
                format!("apiGroups: [\"{group}\"], resources: [{plural}], verbs: [get, list, watch]")
            }
            Self::Verbs { group, plurals, name, verbs } => {
                let group = if group.is_empty() { "\"\"" } else { group };
                let name = name.as_ref().map(|name| format!(" resourceNames: [{name}],")).unwrap_or_default();
                format!(
                    "apiGroups: [{group}], resources: [{}],{name} verbs: [{}]",
                    plurals.join(", "),
                    verbs.join(", ")
                )
            }
            Self::Path(path) => format!("nonResourceURLs: [{path}], verbs: [get]"),
        };
        write!(f, "add the RBAC rule {{{fields}}}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_shown_as_yaml() {
        for (rule, yaml) in [
            (
                MissingRule::Read { group: "apps".into(), plural: "deployments".into() },
                r#"{apiGroups: ["apps"], resources: [deployments], verbs: [get, list, watch]}"#,
            ),
            (
                MissingRule::Verbs { group: "", plurals: vec!["secrets"], name: Some("a".into()), verbs: &["get"] },
                r#"{apiGroups: [""], resources: [secrets], resourceNames: [a], verbs: [get]}"#,
            ),
            (
                MissingRule::Verbs { group: "batch", plurals: vec!["jobs"], name: None, verbs: &["get", "create"] },
                "{apiGroups: [batch], resources: [jobs], verbs: [get, create]}",
            ),
            (MissingRule::Path("/metrics"), "{nonResourceURLs: [/metrics], verbs: [get]}"),
        ] {
            assert_eq!(rule.to_string(), format!("add the RBAC rule {yaml}"));
        }
    }
}
