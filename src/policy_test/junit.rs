//! Results as JUnit XML: a suite for each test, and in it the cases.

use super::CaseResult;
use crate::report::words::printable;

pub fn render(outcomes: &[CaseResult]) -> String {
    let totals = |outcomes: &[CaseResult]| {
        let failures = outcomes.iter().filter(|outcome| outcome.failed()).count();
        format!(r#"tests="{}" failures="{failures}""#, outcomes.len())
    };
    let mut lines = vec![r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned()];
    lines.push(format!(r#"<testsuites name="talgate" {}>"#, totals(outcomes)));
    for suite in outcomes.chunk_by(|a, b| a.test == b.test && a.source.file == b.source.file) {
        let (test, file) = (escape(&suite[0].test), escape(&suite[0].source.file));
        lines.push(format!(r#"  <testsuite name="{test}" {}>"#, totals(suite)));
        for outcome in suite {
            let (name, line) = (escape(&outcome.name), outcome.source.line);
            let case = format!(r#"    <testcase name="{name}" classname="{test}" file="{file}" line="{line}""#);
            if outcome.failed() {
                let diff: Vec<_> = outcome.diff.iter().map(|line| escape(line)).collect();
                lines.push(format!("{case}>"));
                lines.push(format!(r#"      <failure message="- expected, + planned">{}</failure>"#, diff.join("\n")));
                lines.push("    </testcase>".to_owned());
            } else {
                lines.push(format!("{case}/>"));
            }
        }
        lines.push("  </testsuite>".to_owned());
    }
    lines.push("</testsuites>\n".to_owned());
    lines.join("\n")
}

/// XML cannot hold most control characters, or its two non-characters, even as references.
fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '&' | '<' | '>' | '"' => format!("&#{};", u32::from(c)),
        '\u{fffe}' | '\u{ffff}' => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    printable(text).chars().map(escaped).collect()
}
