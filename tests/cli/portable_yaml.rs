//! The YAML that talgate ships and writes means the same to a reader of YAML 1.1, such as PyYAML, as to one of 1.2.

use std::fs;

use regex::Regex;
use serde_json::json;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use walkdir::WalkDir;

use crate::support::{Workspace, repository};

/// The types of YAML 1.1 that 1.2 lacks or spells otherwise.
const DOUBTFUL: [&str; 6] = [
    "=|<<",
    "(?i:y|n|yes|no|on|off)",
    "[-+]?0([0-9_]+|[bo][0-9_]+)",
    "[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+([.][0-9_]*)?",
    "[-+]?[0-9]+_[0-9_]*([.][0-9_]*)?|[-+]?[0-9]+[eE][-+]?[0-9]+",
    "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ].*)?",
];

fn doubtful_scalars(yaml: &str) -> Vec<String> {
    let doubtful = Regex::new(&format!("^({})$", DOUBTFUL.join("|"))).unwrap();
    let plain = Parser::new_from_str(yaml).filter_map(|event| match event.unwrap().0 {
        Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => Some(value.into_owned()),
        _ => None,
    });
    plain.filter(|text| doubtful.is_match(text)).collect()
}

#[test]
fn the_crds_and_manifests_have_no_scalar_that_readers_disagree_on() {
    let folders = ["crds", "charts/talgate/files", "deploy"];
    let files = folders.iter().flat_map(|folder| WalkDir::new(repository().join(folder))).map(Result::unwrap);
    let mut operators = 0;
    for file in files.filter(|file| file.path().extension().is_some_and(|it| it == "yaml")) {
        let text = fs::read_to_string(file.path()).unwrap();
        assert_eq!(doubtful_scalars(&text), [""; 0], "{}", file.path().display());
        operators += text.matches("- \"=\"\n").count();
    }
    assert!(operators >= 3 * 3, "each copy of the CRDs has the silences' `=`");
    let printed = Workspace::new().run(&["schema", "--crds"]);
    assert_eq!(doubtful_scalars(&printed.exits(0).stdout), [""; 0]);
}

#[test]
fn the_writer_quotes_every_such_string() {
    let strings = ["=", "<<", "n", "Off", "010", "0b1", "0o7", "1:30", "1_000", "1e3", "2026-03-04"];
    assert_eq!(doubtful_scalars(&format!("[{}]", strings.join(", "))), strings);
    assert_eq!(doubtful_scalars(&serde_saphyr::to_string(&json!(strings)).unwrap()), [""; 0]);
}
