//! Cuts seeds out of the repository, so that they grow with its examples, pages and tests.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

use super::Target;

impl Target {
    /// The working directory must be the repository's root.
    pub fn seeds(&self) -> BTreeSet<String> {
        let entries = self.sources.iter().flat_map(WalkDir::new).map(Result::unwrap);
        entries.filter(|entry| entry.file_type().is_file()).flat_map(|entry| pieces(entry.path())).collect()
    }
}

/// The documents of YAML, the code in Markdown, the strings in Rust, or a whole input and its words.
fn pieces(path: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(path).unwrap();
    let found = |pattern| {
        let pattern = Regex::new(pattern).unwrap();
        pattern.captures_iter(&text).map(|found| found.extract::<1>().1[0]).collect::<Vec<_>>().into_iter()
    };
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("yaml") => text.split("\n---\n").map(str::to_owned).collect(),
        Some("md") => found(r"(?s)```\w*\n(.*?)```|`([^`]+)`").map(str::to_owned).collect(),
        Some("rs") => found(r##"(?s)r#"(.*?)"#|'(")'|"((?:[^"\\]|\\.)*)""##).map(unescaped).collect(),
        Some("txt" | "json") => {
            [text.as_str()].into_iter().chain(found(r"([\w./@$-]{3,}:? ?)")).map(str::to_owned).collect()
        }
        _ => Vec::new(),
    }
}

fn unescaped(literal: &str) -> String {
    let joined: String = literal.split("\\\n").map(str::trim_start).collect();
    serde_json::from_str(&format!("\"{joined}\"")).unwrap_or_else(|_| literal.to_owned())
}
