//! Errors and warnings on standard error, each with its line.

use std::io::Write;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::exit::Exit;
use crate::api::{Diagnostic, Location};
use crate::report::words::printable;

/// One mistake repeated in a generated file should not fill the terminal.
const MOST_SHOWN: usize = 200;
/// How many bytes of a long line are kept around the mistake.
const CONTEXT: usize = 120;
const LONGEST_MESSAGE: usize = 2000;

/// Prints in the order of files and lines.
pub fn print(diagnostics: &[Diagnostic]) {
    let mut sorted: Vec<_> = diagnostics.iter().collect();
    let crowded = sorted.len() > MOST_SHOWN;
    sorted.sort_by_key(|diagnostic| (crowded && !diagnostic.is_error(), diagnostic.location.as_ref().map(order)));
    let mut text: String = sorted.iter().take(MOST_SHOWN).map(|it| render(it, &Renderer::styled()) + "\n\n").collect();
    if crowded {
        text += &format!("... and {} more\n", sorted.len() - MOST_SHOWN);
    }
    // Styles are stripped unless this is a terminal. If standard error is closed, there is nobody left to tell.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

fn order(location: &Location) -> (&str, usize) {
    match location {
        Location::File { file, bytes } => (&file.name, bytes.start),
        Location::Object { object, .. } => (object, 0),
        Location::Set { at, .. } => order(at),
    }
}

/// Each message once for each place.
pub fn distinct(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut seen = std::collections::BTreeSet::new();
    diagnostics.retain(|it| seen.insert((it.message.clone(), it.position())));
    diagnostics
}

pub fn fail(diagnostics: &[Diagnostic]) -> Exit {
    print(diagnostics);
    Exit::Invalid
}

fn render(diagnostic: &Diagnostic, renderer: &Renderer) -> String {
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    render_at(level, &diagnostic.message, diagnostic.location.as_ref(), diagnostic.help.as_deref(), renderer)
}

fn render_at(
    level: Level<'_>,
    message: &str,
    place: Option<&Location>,
    help: Option<&str>,
    renderer: &Renderer,
) -> String {
    if let Some(Location::Set { at, by }) = place {
        let setter = render_at(Level::NOTE, "the value is set here", Some(by), help, renderer);
        return format!("{}\n{setter}", render_at(level, message, Some(at), None, renderer));
    }
    let title = Group::with_title(level.primary_title(shortened(message)));
    let help = help.map(|help| Level::HELP.message(shortened(help)));
    let Some(location) = place else { return renderer.render(&[title.elements(help)]) };
    let position = location.position();
    let place = harmless(&position.to_string()).replace('\n', " ");
    let Location::File { file, bytes } = location else {
        return renderer.render(&[title.element(Origin::path(place)).elements(help)]);
    };
    let (line, marked) = excerpt(&file.text, bytes);
    // The renderer counts columns in the excerpt, so its position is swapped for the one in the file.
    let counted = format!("<file>:{}:{}", position.line, line[..marked.start].chars().count() + 1);
    let snippet = Snippet::source(line).path("<file>").line_start(position.line).fold(false);
    let group = title.element(snippet.annotation(AnnotationKind::Primary.span(marked))).elements(help);
    // A line is made harmless in three parts, and a CI runner's `##[` can span two of them.
    renderer.render(&[group]).replacen(&counted, &place, 1).replace("##[", "##\\[")
}

/// The line on which `bytes` start, cut if it is long, and their place in it.
fn excerpt(text: &str, bytes: &Range<usize>) -> (String, Range<usize>) {
    let start = text.floor_char_boundary(bytes.start);
    let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
    let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
    let end = text.floor_char_boundary(bytes.end.clamp(start, line_end).min(start + CONTEXT));
    let from = text.floor_char_boundary(start.saturating_sub(CONTEXT).max(line_start));
    let until = text.floor_char_boundary((end + CONTEXT).min(line_end));
    let dots = |cut: bool| if cut { "..." } else { "" };
    let before = format!("{}{}", dots(from > line_start), harmless(&text[from..start]));
    let marked = harmless(&text[start..end]);
    let line = format!("{before}{marked}{}{}", harmless(&text[end..until]), dots(until < line_end));
    (line, before.len()..before.len() + marked.len())
}

fn shortened(text: &str) -> String {
    let half = LONGEST_MESSAGE / 2;
    if text.len() <= LONGEST_MESSAGE {
        return harmless(text);
    }
    let (head, tail) = (text.floor_char_boundary(half), text.floor_char_boundary(text.len() - half));
    harmless(&format!("{}...{}", &text[..head], &text[tail..]))
}

/// Keeps line breaks and tabs, which the renderer lays out.
fn harmless(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}
