//! What must hold for any file of documents, facts, clusters or variables.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::documents::Loader;
use super::facts::{of_any_format, parse_facts};
use super::files::source_file;
use super::fleet::parse_fleet;
use super::limits::SizeBudget;
use super::migrate::migrate_file;
use super::var_file::parse_var_file;
use super::variables::{Unfilled, substitute};
use super::{Root, Variables, load_facts_in, parse_assignment};
use crate::api::{API_VERSION, Diagnostic, Documents, Location, SourceFile, TUPPR_GROUP, is_cluster_name};

fn file(text: &str) -> Arc<SourceFile> {
    source_file(Path::new("f"), text.into())
}

fn some_variables() -> Variables {
    let pairs = [("V", "v1.12.6"), ("N", "2"), ("EMPTY", ""), ("LIST", "[a, {b: é}]"), ("INNER", "${V}")];
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// Each place is a run of whole characters in its file.
pub fn assert_placed(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        if let Some(Location::File { file, bytes }) = &diagnostic.location {
            assert!(file.text.get(bytes.clone()).is_some(), "{bytes:?}: {}", diagnostic.message);
        }
    }
}

fn load(text: &str) -> (Documents, Vec<Diagnostic>) {
    let variables = some_variables();
    let mut loader = Loader::new(&variables);
    loader.file(&file(text), false);
    (loader.documents, loader.diagnostics)
}

/// Reads the text in each way that a file can be read, and gives its documents.
pub fn documents(text: &str) -> Documents {
    let (documents, diagnostics) = load(text);
    assert_placed(&diagnostics);
    let root = Root::new(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).expect("the sources are there");
    assert_placed(&of_any_format(&root, &file(text), &some_variables()).err().unwrap_or_default());
    if text.contains(TUPPR_GROUP) {
        match migrate_file(Path::new("f"), text.into(), None) {
            Ok(once) => {
                let twice = migrate_file(Path::new("f"), once.after.clone(), None).map(|twice| twice.after);
                assert_eq!(twice.ok(), Some(once.after), "a second migration changes nothing");
            }
            Err(errors) => assert_placed(&errors),
        }
    }
    documents
}

pub fn fleet(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Some(fleet) = parse_fleet(&file(text)).inspect_err(|errors| assert_refusal(errors)).ok().flatten() else {
        return;
    };
    let names: BTreeSet<_> = fleet.spec.clusters.iter().map(|cluster| &cluster.name).collect();
    assert!(!names.is_empty() && names.len() == fleet.spec.clusters.len());
    assert!(names.iter().all(|name| is_cluster_name(name)));
    let written = json!({"apiVersion": API_VERSION, "kind": "Fleet", "metadata": {"name": "it"}, "spec": fleet.spec});
    // YAML takes some characters only as escapes.
    if written.to_string().bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        assert_eq!(parse_fleet(&file(&written.to_string())).unwrap().unwrap().spec, fleet.spec);
    }
}

/// A talconfig.yaml or topf.yaml of this name, among the files that it may name.
pub fn machine_config(folder: &Path, name: &str) {
    let read = load_facts_in(&Root::new(folder).unwrap(), Path::new(name), &some_variables());
    let Ok(read) = read.inspect_err(|errors| assert_refusal(errors)) else { return };
    let stored = serde_json::to_string(&read.facts).unwrap();
    assert_eq!(parse_facts(&file(&stored)).map_err(|errors| errors[0].message.clone()).as_ref(), Ok(&read.facts));
    for node in read.facts.nodes.iter().filter(|_| read.declared.is_some()) {
        assert!(node.ready.is_absent() && node.schematic.is_absent() && node.etcd.is_absent(), "only a node knows");
    }
}

fn assert_refusal(errors: &[Diagnostic]) {
    assert!(errors.iter().any(Diagnostic::is_error));
    assert_placed(errors);
}

/// The input is a variables file, and also a text to fill in. A NUL byte divides it into one of each.
pub fn variables(input: &[u8]) {
    let Ok(input) = str::from_utf8(input) else { return };
    let (var_file, text) = input.split_once('\0').unwrap_or((input, input));
    let mut variables = some_variables();
    assert_placed(&parse_var_file(&file(var_file), &mut variables));
    let filled = |text: &str| substitute(text, &variables, &mut SizeBudget::default());

    match filled(text) {
        Ok(result) => assert!(result == text || text.contains("${")),
        Err(Unfilled::Missing(name)) => assert!(text.contains(&name) && !variables.contains_key(&name)),
        Err(_) => assert!(text.contains("${")),
    }
    assert_eq!(filled(&text.replace("${", "$${")).as_deref(), Ok(text), "anything can be escaped");

    for (name, value) in variables.iter().filter(|(name, _)| is_name(name)).take(8) {
        assert_eq!(filled(&format!("${{{name}}}")).as_ref(), Ok(value), "a value is not filled in again");
        if !value.contains(['\'', '\n']) {
            let mut read = Variables::new();
            assert!(parse_var_file(&file(&format!("{name}='{value}' # why\n")), &mut read).is_empty());
            assert_eq!(read.get(name), Some(value));
        }
    }
    if !text.contains(['{', '}']) && !text.starts_with(['#', '%']) && text.len() < 16 {
        let cut = |operator| filled(&format!("${{LIST{operator}{text}}}")).ok();
        if let [Some(short), Some(long)] = ["#", "##"].map(cut) {
            assert!(variables["LIST"].ends_with(&short) && short.ends_with(&long));
        }
        if let [Some(short), Some(long)] = ["%", "%%"].map(cut) {
            assert!(variables["LIST"].starts_with(&short) && short.starts_with(&long));
        }
    }
}

fn is_name(name: &str) -> bool {
    parse_assignment(&format!("{name}=")).is_ok_and(|(read, _)| read == name)
}
