//! What must hold for any file of documents, facts or variables.

use std::path::Path;
use std::sync::Arc;

use super::documents::Loader;
use super::facts::of_any_format;
use super::files::source_file;
use super::fleet::parse_fleet;
use super::limits::SizeBudget;
use super::migrate::migrate_file;
use super::var_file::parse_var_file;
use super::variables::{Unfilled, substitute};
use super::{Root, Variables, parse_assignment};
use crate::api::{Diagnostic, Documents, Location, SourceFile, TUPPR_GROUP};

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
    assert_placed(&parse_fleet(&file(text)).err().unwrap_or_default());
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
