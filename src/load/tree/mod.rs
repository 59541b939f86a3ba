//! YAML or JSON as a tree whose values know where they were written. Scalars stay text.

mod builder;
mod value;

pub use builder::{MAX_VALUES, VALUE_SIZE, parse_text};
pub use value::{MapEntry, Shape, Tree, spells_null};

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use self::builder::SyntaxError;
use super::at;
use crate::api::{Diagnostic, DiagnosticKind, SourceFile};

const RENDER_FIRST: &str =
    "render first: helm template CHART | talgate plan -; or leave the file out with --exclude GLOB";
pub const QUOTE_IT: &str = "put the whole value in single quotes, or on its own line after |-";

/// As kubectl reads them.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// What Kubernetes' YAML reader takes a plain scalar for, if not for a string or null.
pub fn other_type(text: &str) -> Option<&'static str> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let number = r"0x[0-9a-fA-F_]+|0o[0-7_]+|0b[01_]+|(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?";
        Regex::new(&format!(r"^[-+]?({number}|\.(inf|Inf|INF|nan|NaN|NAN))$")).expect("the pattern is valid")
    });
    const BOOLEANS: &str = "y Y yes Yes YES n N no No NO true True TRUE false False FALSE on On ON off Off OFF";
    // Most that begin as one are durations, percentages or schedules, which need no pattern compiled.
    let may_be_one = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && !text.contains(['h', 'm', 's', '%', ' ']);
    let is_number = may_be_one && NUMBER.is_match(text);
    is_number
        .then_some("a number")
        .or_else(|| (text.len() <= "false".len() && BOOLEANS.split(' ').any(|it| it == text)).then_some("a boolean"))
}

/// Where `text` holds an action of a Go template.
pub fn find_template(text: &str) -> Option<Range<usize>> {
    static ACTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{-? *[.$(/a-z][^\n]*?\}\}").expect("the pattern is valid"));
    text.contains("{{").then(|| ACTION.find(text)).flatten().map(|found| found.range())
}

pub fn template_error(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(message).help(RENDER_FIRST).of_kind(DiagnosticKind::Template)
}

/// The documents up to the first syntax error, and that error.
pub fn parse(file: &Arc<SourceFile>) -> (Vec<Tree<'_>>, Option<Diagnostic>) {
    let (documents, fault) = parse_text(&file.text);
    (documents, fault.map(|fault| explain(file, fault)))
}

fn explain(file: &Arc<SourceFile>, fault: SyntaxError) -> Diagnostic {
    let text = &file.text;
    if let Some(action) = find_template(text) {
        let line_start = text[..action.start].rfind('\n').map_or(0, |newline| newline + 1);
        if !text[line_start..action.start].contains(['"', '\'', '#']) {
            return template_error("this is a template, not YAML").at(at(file, &action));
        }
    }
    let offset = text.floor_char_boundary(fault.offset.min(text.trim_end().len()));
    let start_of_line = |offset: usize| text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    // The parser often notices a mistake one line late.
    let lines = [start_of_line(offset), start_of_line(start_of_line(offset).saturating_sub(1))];
    let help = lines.iter().find_map(|&start| likely_cause(text[start..].lines().next()?));
    Diagnostic {
        help: help.map(str::to_owned),
        ..Diagnostic::error(fault.cause.to_string()).at(at(file, &(offset..offset)))
    }
}

fn likely_cause(line: &str) -> Option<&'static str> {
    let content = line.trim_start_matches(' ');
    let value = content.split_once(": ").filter(|_| !content.starts_with(['"', '{'])).map_or("", |(_, value)| value);
    let is_one_string = |quote| value.trim_end().ends_with(quote) && value.matches(quote).count() == 2;
    let half_quoted = ['"', '\''].into_iter().any(|quote| value.starts_with(quote) && !is_one_string(quote));
    Some(match content {
        _ if content.starts_with('\t') => "indent with spaces, not tabs",
        _ if content.starts_with("```") => "remove the Markdown fence",
        _ if content.starts_with("//") => "comments start with #",
        _ if content.starts_with("<<<<<<<") || content.starts_with("=======") => "resolve the merge conflict",
        _ if content.contains('\u{a0}') => "replace the no-break space (U+00A0) with a plain one",
        _ if value.starts_with(['*', '@']) && value.contains(['/', ' ', '@']) => QUOTE_IT,
        _ if half_quoted || value.starts_with('!') || value.contains(" ? ") => QUOTE_IT,
        _ if value.starts_with(['{', '[']) && value.contains("${") => "inside {} or [], a variable needs quotes",
        _ => return None,
    })
}
