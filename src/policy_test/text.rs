//! Results for a terminal.

use super::CaseResult;
use crate::api::Position;
use crate::report::style::{DIM, GREEN, PLAIN, RED, YELLOW};
use crate::report::words::{count, printable};

pub fn render(outcomes: &[CaseResult], never_failed: &[(&str, &Position)]) -> String {
    let mut text = String::new();
    for outcome in outcomes {
        let name = printable(&format!("{}: {}", outcome.test, outcome.name));
        if !outcome.failed() {
            text += &format!("{GREEN}ok{GREEN:#}    {name}\n");
            continue;
        }
        let source = printable(&outcome.source.to_string());
        text += &format!("{RED}FAIL{RED:#}  {name}\n      {DIM}at {source} (- expected, + planned){DIM:#}\n");
        for line in &outcome.diff {
            let style = match line.chars().next() {
                Some('-') => RED,
                Some('+') => GREEN,
                _ => PLAIN,
            };
            text += &format!("      {style}{}{style:#}\n", printable(line));
        }
    }
    if !never_failed.is_empty() {
        text += &format!("\n{YELLOW}No test made these fail:{YELLOW:#}\n");
    }
    for (id, source) in never_failed {
        text += &format!("  {}  {DIM}{}{DIM:#}\n", printable(id), printable(&source.to_string()));
    }
    let failed = outcomes.iter().filter(|outcome| outcome.failed()).count();
    text + &format!("\n{}: {} passed, {failed} failed.\n", count(outcomes.len(), "case"), outcomes.len() - failed)
}
