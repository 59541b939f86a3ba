//! Changes to a file's text. Whoever makes them reads the result back, to see that it still says the same.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::load::tree::Tree;

pub struct Editor<'a> {
    text: &'a str,
    /// The end and the new text of each change, by its start. An alias leads to its anchor's change a second time.
    changes: BTreeMap<usize, (usize, String)>,
}

impl<'a> Editor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, changes: BTreeMap::new() }
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn replace(&mut self, scalar: &Tree<'_>, old: &str, new: &str) {
        if let Some(start) = self.text[scalar.bytes.clone()].find(old).map(|offset| scalar.bytes.start + offset) {
            self.change(start..start + old.len(), new);
        }
    }

    /// Adds an entry to `mapping`. Its strings are in single quotes, which become those of the key beside it.
    pub fn insert_before(&mut self, key: &Tree<'_>, mapping: &Tree<'_>, entry: &str) {
        let start = key.bytes.start;
        // A key that a merge has brought is edited where it is written.
        if start < mapping.bytes.start {
            return;
        }
        let line_start = self.text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let before = &self.text[line_start..start];
        let entry = entry.replace('\'', if self.text[start..].starts_with('"') { "\"" } else { "" });
        let new_line =
            format!("{}{}", if self.text.contains("\r\n") { "\r\n" } else { "\n" }, before.replace('-', " "));
        let separator = match (self.text[mapping.bytes.start..].starts_with('{'), before.trim().is_empty()) {
            (true, true) => format!(",{new_line}"),
            (true, false) => ", ".to_owned(),
            (false, _) => new_line,
        };
        self.change(start..start, &(entry + &separator));
    }

    pub fn removes(&self, key: &Tree<'_>) -> bool {
        self.is_changed(key.bytes.start)
    }

    fn is_changed(&self, offset: usize) -> bool {
        self.changes.range(..=offset).next_back().is_some_and(|(_, (end, _))| *end > offset)
    }

    /// Removes a mapping's entry, and keeps the comments in it.
    pub fn remove(&mut self, key: &Tree<'_>, value: &Tree<'_>) {
        let start = key.bytes.start;
        let line_start = self.text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let in_braces = value.text().is_some() && self.text[value.bytes.end..].trim_start().starts_with([',', '}']);
        if in_braces || !self.text[line_start..start].trim().is_empty() {
            return self.remove_within_line(start..value.bytes.end);
        }
        let column = start - line_start;
        for (offset, line) in lines(self.text, line_start) {
            let content = line.trim_start();
            let indent = line.len() - content.len();
            if content.is_empty() || content.starts_with('#') {
                continue;
            }
            if offset > line_start && (indent < column || indent == column && !content.starts_with("- ")) {
                break;
            }
            let code_end =
                if offset == line_start { value.bytes.end.clamp(start, offset + line.len()) } else { offset };
            match self.text[code_end..offset + line.len()].find(" #").map(|at| code_end + at + 1) {
                Some(comment) if comment > offset + indent => self.change(offset + indent..comment, ""),
                _ => self.change(offset..offset + line.len(), ""),
            }
        }
    }

    /// In `{a: 1, b: 2}`, or straight after a list's dash.
    fn remove_within_line(&mut self, entry: Range<usize>) {
        let (before, after) = (self.text[..entry.start].trim_end(), self.text[entry.end..].trim_start());
        let range = match after.strip_prefix(',') {
            Some(rest) => entry.start..self.text.len() - rest.trim_start().len(),
            None if before.ends_with(',') => {
                // Removals that touch this one have taken the commas between them, so the one before them all goes.
                let mut start = entry.start;
                while let Some((&earlier, _)) = self.changes.range(..start).next_back().filter(|(_, it)| it.0 == start)
                {
                    start = earlier;
                }
                let kept = self.text[..start].trim_end();
                kept.strip_suffix(',').map_or(start, str::len)..entry.end
            }
            None => entry.start..self.text.len() - after.len(),
        };
        self.change(range, "");
    }

    /// Points the editor's comments about tuppr's schemas at `schema`, or removes them. Gives where they were.
    pub fn schema_comments(&mut self, schema: Option<&str>) -> Vec<usize> {
        const MARK: &str = "$schema=";
        let mut found = Vec::new();
        for (offset, line) in lines(self.text, 0) {
            let Some((comment, address)) = line.trim_end().split_once(MARK) else { continue };
            let names_tuppr =
                ["tuppr", "talosupgrade", "kubernetesupgrade"].iter().any(|it| address.to_lowercase().contains(it));
            if comment.trim_start().starts_with('#') && names_tuppr {
                let start = offset + comment.len() + MARK.len();
                match schema {
                    Some(schema) => self.change(start..start + address.len(), schema),
                    None => self.change(offset..offset + line.len(), ""),
                }
                found.push(offset);
            }
        }
        found
    }

    /// Where `word` still stands, outside comment lines.
    pub fn untouched(&self, word: &str) -> Vec<usize> {
        let code = lines(self.text, 0).filter(|(_, line)| !line.trim_start().starts_with('#'));
        let found = code.flat_map(|(offset, line)| line.match_indices(word).map(move |(at, _)| offset + at));
        found.filter(|&at| !self.is_changed(at)).collect()
    }

    pub fn finish(self) -> String {
        let (mut text, mut done) = (String::new(), 0);
        for (start, (end, new)) in self.changes {
            if start >= done {
                text += &self.text[done..start];
                text += &new;
            }
            done = done.max(end);
        }
        text + &self.text[done..]
    }

    fn change(&mut self, bytes: Range<usize>, new: &str) {
        self.changes.insert(bytes.start, (bytes.end, new.to_owned()));
    }
}

/// Each line from `start` on, with its ending and its offset.
fn lines(text: &str, start: usize) -> impl Iterator<Item = (usize, &str)> {
    text[start..].split_inclusive('\n').scan(start, |next, line| {
        *next += line.len();
        Some((*next - line.len(), line))
    })
}
