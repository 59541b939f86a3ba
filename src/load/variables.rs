//! Flux's post-build variables.

use std::collections::BTreeMap;

use globset::Glob;

use super::limits::SizeBudget;

pub type Variables = BTreeMap<String, String>;

/// Defaults may hold variables of their own, to this depth.
pub const MAX_NESTING: usize = 16;
/// Trimming matches the pattern against every prefix or suffix of the value, so both are limited to this length.
pub const LONGEST_TRIMMED: usize = 512;

pub const KEEP_QUOTES: &str = "kustomize drops the quotes around a variable, so write ${quote}${NAME}${quote}, \
    and set the variable `quote` to '\"'";

#[derive(Debug, PartialEq)]
pub enum Unfilled {
    /// The variable of this name has no value.
    Missing(String),
    /// What stands between the braces is not understood.
    Malformed(String),
    /// The variable of this name, or the pattern to trim it by.
    TooLongToTrim(String),
    TooDeep,
    OverBudget,
}

#[derive(Debug, thiserror::Error)]
#[error("expected NAME=VALUE, with a name of letters, digits and _")]
pub struct NotAnAssignment;

/// Reads `NAME=VALUE`.
pub fn parse_assignment(text: &str) -> Result<(String, String), NotAnAssignment> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && name_length(name) == name.len() => Ok((name.into(), value.into())),
        _ => Err(NotAnAssignment),
    }
}

/// Fills in each `${...}`. `$${...}` stands for itself with one `$`, and `$NAME` is no variable.
pub fn substitute(text: &str, variables: &Variables, budget: &mut SizeBudget) -> Result<String, Unfilled> {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        if before.ends_with('$') {
            filled.push('{');
            rest = after;
            continue;
        }
        let end = closing_brace(after)?;
        filled.push_str(&expand(&after[..end], variables, budget)?);
        rest = &after[end + 1..];
    }
    Ok(filled + rest)
}

/// Where the expression ends that starts before `text`.
pub fn closing_brace(text: &str) -> Result<usize, Unfilled> {
    let mut depth = 0;
    for (offset, c) in text.char_indices() {
        match c {
            '}' if depth == 0 => return Ok(offset),
            '}' => depth -= 1,
            '{' if text[..offset].ends_with('$') => depth += 1,
            _ => {}
        }
        if depth >= MAX_NESTING {
            return Err(Unfilled::TooDeep);
        }
    }
    Err(Unfilled::Malformed(text.chars().take(40).collect()))
}

pub fn name_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// The default in what follows a variable's name. To Flux, `:?` and `:+` give one too.
pub fn default_of(operation: &str) -> Option<&str> {
    [":=", ":-", "=", ":?", ":+"].iter().find_map(|operator| operation.strip_prefix(operator))
}

fn expand(inner: &str, variables: &Variables, budget: &mut SizeBudget) -> Result<String, Unfilled> {
    let malformed = || Unfilled::Malformed(inner.to_owned());
    if let Some(name) = inner.strip_prefix('#').filter(|name| !name.is_empty() && name_length(name) == name.len()) {
        return expand(name, variables, budget).map(|value| value.len().to_string());
    }
    let (name, operation) = inner.split_at(name_length(inner));
    if name.is_empty() {
        return Err(malformed());
    }
    let value = variables.get(name);
    if !budget.take(value.map_or(0, String::len)) {
        return Err(Unfilled::OverBudget);
    }
    if let Some(default) = default_of(operation) {
        let value = value.filter(|value| !value.is_empty());
        return value.cloned().map_or_else(|| substitute(default, variables, budget), Ok);
    }
    let value = value.ok_or_else(|| Unfilled::Missing(name.to_owned()))?;
    if operation.starts_with(['#', '%']) && value.len().max(operation.len()) > LONGEST_TRIMMED {
        return Err(Unfilled::TooLongToTrim(name.to_owned()));
    }
    transform(value, operation, budget)
        .ok_or_else(|| if budget.is_exceeded() { Unfilled::OverBudget } else { malformed() })
}

/// The string functions that Flux takes from the shell.
fn transform(value: &str, operation: &str, budget: &mut SizeBudget) -> Option<String> {
    let operator = ["##", "#", "%%", "%", "//", "/#", "/%", "/", ":", "^^", ",,", "^", ",", ""]
        .into_iter()
        .find(|operator| operation.starts_with(operator))?;
    let argument = &operation[operator.len()..];
    match operator {
        _ if argument.contains("${") => None,
        "" if argument.is_empty() => Some(value.to_owned()),
        "^^" if argument.is_empty() => Some(value.to_uppercase()),
        ",," if argument.is_empty() => Some(value.to_lowercase()),
        "^" | "," if argument.is_empty() => {
            let (first, rest) = value.split_at(value.ceil_char_boundary(1));
            Some(if operator == "^" { first.to_uppercase() } else { first.to_lowercase() } + rest)
        }
        "/#" | "/%" => {
            let (old, new) = argument.split_once('/')?;
            let replaced = match operator {
                // Flux replaces only with something.
                _ if new.is_empty() => None,
                "/#" => value.strip_prefix(old).map(|rest| format!("{new}{rest}")),
                _ => value.strip_suffix(old).map(|rest| format!("{rest}{new}")),
            };
            Some(replaced.unwrap_or_else(|| value.to_owned()))
        }
        "#" | "##" | "%" | "%%" => trim(value, operator, argument).map(str::to_owned),
        "/" | "//" if !argument.starts_with(['#', '%']) => {
            let (old, new) = argument.split_once('/')?;
            let times = if operator == "/" { 1 } else { value.matches(old).count() };
            budget.take(times.saturating_mul(new.len())).then(|| value.replacen(old, new, times))
        }
        ":" => {
            let (start, length) = argument.split_once(':').map_or((argument, None), |(a, b)| (a, Some(b)));
            let length = length.map_or(Ok(usize::MAX), str::parse).ok()?;
            Some(value.chars().skip(start.parse().ok()?).take(length).collect())
        }
        _ => None,
    }
}

/// Removes the shortest prefix (`#`) or suffix (`%`) that matches, or with a double operator the longest.
fn trim<'v>(value: &'v str, operator: &str, pattern: &str) -> Option<&'v str> {
    let pattern = Glob::new(pattern).ok()?.compile_matcher();
    let mut cuts: Vec<usize> = value.char_indices().map(|(offset, _)| offset).chain([value.len()]).collect();
    if matches!(operator, "##" | "%") {
        cuts.reverse();
    }
    let mut parts = cuts.into_iter().map(|cut| value.split_at(cut));
    let kept = match operator.starts_with('#') {
        true => parts.find(|(head, _)| pattern.is_match(head)).map(|(_, tail)| tail),
        false => parts.find(|(_, tail)| pattern.is_match(tail)).map(|(head, _)| head),
    };
    Some(kept.unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Result<String, Unfilled> {
        let variables = Variables::from([("V".into(), "v1.12.6".into()), ("EMPTY".into(), String::new())]);
        substitute(text, &variables, &mut SizeBudget::default())
    }

    #[test]
    fn fills_in_as_flux_does() {
        for (text, expected) in [
            ("a ${V} ${V}", "a v1.12.6 v1.12.6"),
            ("${X:=1} ${X:-2} ${X=3} ${EMPTY:=4} ${V:=5}", "1 2 3 4 v1.12.6"),
            ("${X:=${Y:=${V}}}", "v1.12.6"),
            ("$${V} $V $(date) $", "${V} $V $(date) $"),
            ("${V#v} ${V##*.} ${V%.*} ${V%%.*} ${V#x}", "1.12.6 6 v1.12 v1 v1.12.6"),
            (
                "${#V} ${V^} ${V,} ${V/#v/w} ${V/%6/7} ${V/#1/2} ${X:?a} ${V:+b}",
                "7 V1.12.6 v1.12.6 w1.12.6 v1.12.7 v1.12.6 a v1.12.6",
            ),
            ("${V:1} ${V:1:4} ${V/./-} ${V//./-} ${V^^}", "1.12.6 1.12 v1-12.6 v1-12-6 V1.12.6"),
        ] {
            assert_eq!(filled(text).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn never_leaves_a_variable_empty() {
        assert_eq!(filled("v${X}"), Err(Unfilled::Missing("X".into())));
        assert_eq!(filled("${X:=${Y}}"), Err(Unfilled::Missing("Y".into())));
        for text in ["${}", "${V", "${V!}", "${V:x}"] {
            assert!(matches!(filled(text), Err(Unfilled::Malformed(_))), "{text}");
        }
    }
}
