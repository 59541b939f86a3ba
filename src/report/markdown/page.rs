//! One cluster's plan.
//!
//! Every piece of users' text is cut to a length and every list to a number of bytes, so the whole has a bound.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::escape::{block, cell, code, prose};
use super::gantt;
use crate::api::{Diagnostic, Goal, Position};
use crate::plan::compare::{Change, Comparison, Direction};
use crate::plan::{Effect, Finding, Plan, Verdict, Wave};
use crate::report::fleet::FleetVerdict;
use crate::report::words::{self, count, fold};
use crate::report::{Report, annotations, comparison};

/// Lists end here. Headings and the footer may follow, and the Action adds a few lines, within GitHub's 65,536.
pub const ROOM: usize = 58_000;
/// A list always has room for the item that says the most, if the page does.
pub const SMALL: usize = 3_000;
const LARGE: usize = 14_000;

pub struct MarkdownPage {
    pub text: String,
    /// Where its lists end.
    pub room: usize,
}

pub fn write(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    let (mut page, verdict) = (MarkdownPage::new(ROOM), FleetVerdict::Planned(report.plan.verdict));
    page.paragraph(&format!("## {} talgate: {verdict}", mark(verdict)));
    page.report(report);
    page.finish(out)
}

pub fn write_invalid(out: &mut impl Write, diagnostics: &[Diagnostic]) -> io::Result<()> {
    let mut page = MarkdownPage::new(ROOM);
    page.paragraph(&format!("## {} talgate: Invalid", mark(FleetVerdict::Invalid)));
    page.invalid(diagnostics);
    out.write_all(page.text.as_bytes())
}

pub fn mark(verdict: FleetVerdict) -> &'static str {
    match verdict {
        FleetVerdict::Invalid => "❌",
        FleetVerdict::Planned(Verdict::Allowed | Verdict::UpToDate) => "✅",
        FleetVerdict::Planned(Verdict::Idle) => "💤",
        FleetVerdict::Planned(Verdict::Waiting) => "⏳",
        FleetVerdict::Planned(Verdict::Denied) => "⛔",
        FleetVerdict::Planned(Verdict::Unknown) => "❓",
    }
}

impl MarkdownPage {
    pub fn new(room: usize) -> Self {
        Self { text: String::new(), room }
    }

    pub fn finish(self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(self.text.trim_end().as_bytes()).and_then(|()| writeln!(out))
    }

    /// All that follows the heading.
    pub fn report(&mut self, report: &Report<'_>) {
        let plan = report.plan;
        self.summary(plan);
        if let Some(comparison) = report.comparison {
            self.comparison(comparison, plan);
        }
        let (urgent, rest): (Vec<_>, Vec<_>) =
            words::by_effect(&plan.findings).partition(|findings| findings[0].effect <= Effect::Unknown);
        urgent.into_iter().for_each(|findings| self.findings(plan, findings));
        self.passes(plan);
        rest.into_iter().for_each(|findings| self.findings(plan, findings));
        if !report.warnings.is_empty() {
            self.folded(&format!("{} about the documents", count(report.warnings.len(), "warning")), |page| {
                page.diagnostics(report.warnings, SMALL);
            });
        }
        self.waves(plan);
        self.footer(report);
    }

    pub fn invalid(&mut self, diagnostics: &[Diagnostic]) {
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
        self.paragraph(&format!("The inputs have {}, so there is no plan.", count(errors, "error")));
        self.diagnostics(diagnostics, ROOM);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.text += text.trim_end();
        self.text += "\n\n";
    }

    /// Adds lines while they fit in `bytes` and on the page, and says how many did not.
    pub fn list(&mut self, bytes: usize, mut items: impl ExactSizeIterator<Item = String>) {
        let end = self.room.min(self.text.len() + bytes);
        while let Some(item) = items.next() {
            if self.text.len() + item.len() > end {
                self.text += &format!("\n_And {} more. `talgate plan -v` lists them all._\n", items.len() + 1);
                break;
            }
            self.text += &item;
        }
        self.text += "\n";
    }

    fn folded(&mut self, summary: &str, content: impl FnOnce(&mut Self)) {
        self.paragraph(&format!("<details><summary>{summary}</summary>"));
        content(self);
        self.paragraph("</details>");
    }

    fn summary(&mut self, plan: &Plan) {
        let sentences = [words::capitalised(&words::headline(plan))].into_iter();
        let sentences = sentences.chain(words::totals(plan)).chain(words::reach(plan));
        self.paragraph(&sentences.map(|sentence| prose(&sentence)).collect::<Vec<_>>().join(" "));
        let targets = plan.upgrades.iter().map(|upgrade| {
            let (name, target) = (code(&upgrade.name), code(&upgrade.target.to_string()));
            let nodes = count(upgrade.selected, "node");
            format!(
                "- {} {name} to {target}: {} of {nodes} there{}\n",
                upgrade.kind,
                upgrade.at_target,
                words::overridden(upgrade)
            )
        });
        self.list(SMALL, targets);
        if !plan.in_flight.is_empty() {
            self.paragraph(&format!("In flight: {}.", fold(plan.in_flight.iter().map(|step| code(&step.node)), 4)));
        }
    }

    fn comparison(&mut self, comparison: &Comparison, plan: &Plan) {
        self.paragraph(&format!("### {}", comparison::TITLE));
        let difference = match comparison {
            Comparison::Compared(difference) => difference,
            Comparison::BaseInvalid { errors } => {
                self.paragraph(&format!("> [!WARNING]\n> {}", comparison::BASE_INVALID));
                let errors = errors.iter().map(|error| format!("- Error: {}\n", prose(&comparison::base_error(error))));
                return self.list(SMALL, errors);
            }
        };
        self.paragraph(&comparison::summary(difference, plan));
        let steps = block("diff", &comparison::steps(difference, plan, 4));
        if !steps.is_empty() {
            self.paragraph(&steps);
        }
        for changes in comparison::by_direction(&difference.changes) {
            let (direction, edits) = (changes[0].direction, count(changes.len(), "edit"));
            let heading = comparison::heading(direction);
            if direction == Direction::Stricter {
                self.folded(&format!("{heading}: {edits}"), |page| page.list(SMALL, changes.iter().map(change)));
                continue;
            }
            let alert = if direction == Direction::Looser { "CAUTION" } else { "WARNING" };
            self.paragraph(&format!("> [!{alert}]\n> **{heading}: {edits}** to what guards the cluster."));
            self.list(LARGE, changes.iter().map(change));
        }
    }

    fn passes(&mut self, plan: &Plan) {
        if plan.passes.is_empty() {
            return;
        }
        self.paragraph("### Passes");
        self.text += "| | Pass | Impact | Starts | Why |\n|--:|---|---|---|---|\n";
        let rows = plan.passes.iter().enumerate().map(|(index, pass)| {
            let waves = words::waves_of(plan, index);
            let (title, impact) = words::pass_title(pass.kind, waves);
            let why = cell(&prose(&words::reason(pass)));
            format!("| {} | {} | {impact} | {} | {why} |\n", index + 1, prose(&title), start(plan, waves.first()))
        });
        self.list(2 * SMALL, rows);
        self.list(LARGE, gantt::charts(plan).into_iter());
        let untimed = plan.waves.iter().filter(|wave| wave.start.is_none()).count();
        if untimed > 0 {
            self.paragraph(&format!("No time can be given for {}: a hold has no known end.", count(untimed, "wave")));
        }
    }

    fn findings(&mut self, plan: &Plan, findings: &[Finding]) {
        let effect = findings[0].effect;
        // One rule's many messages must not crowd out the other rules.
        let rules: Vec<_> = words::by_rule(findings).collect();
        let each = (12 / rules.len()).clamp(1, 5);
        let items = rules.iter().map(|findings| rule(plan, findings, each));
        if effect == Effect::Deferred {
            let summary = format!("{}: {}", words::heading(effect), count(rules.len(), "rule"));
            return self.folded(&summary, |page| page.list(SMALL, items));
        }
        self.paragraph(&format!("### {}", words::heading(effect)));
        self.list(if effect <= Effect::Unknown { LARGE } else { 2 * SMALL }, items);
    }

    pub fn diagnostics(&mut self, diagnostics: &[Diagnostic], bytes: usize) {
        let items = annotations::of_diagnostics(diagnostics).into_iter().map(|annotation| {
            format!(
                "- **{:?}**{}: {}\n",
                annotation.level,
                place(annotation.source.as_ref()),
                prose(&annotation.message.replace('\n', " — "))
            )
        });
        self.list(bytes, items);
    }

    fn waves(&mut self, plan: &Plan) {
        if plan.waves.is_empty() {
            return;
        }
        self.folded(&count(plan.waves.len(), "wave"), |page| {
            page.text += "| | Starts | Step | Nodes | Waits for |\n|--:|---|---|---|---|\n";
            let rows = plan.waves.iter().enumerate().map(|(index, wave)| {
                let to = words::span(wave.steps.iter().map(|step| &step.to));
                let goals: BTreeSet<_> = wave.steps.iter().map(|step| step.goal).collect();
                let why = (goals != [Goal::Version].into())
                    .then(|| format!(" ({})", fold(goals.into_iter().map(words::purpose), 3)));
                let step = prose(&format!("{} {to}{}", words::component(wave.steps[0].kind), why.unwrap_or_default()));
                let nodes = cell(&fold(wave.steps.iter().map(|step| code(&step.node)), 6));
                let after = cell(&fold(wave.after.iter().map(|id| code(id)), 3));
                format!("| {} | {} | {step} | {nodes} | {after} |\n", index + 1, start(plan, Some(wave)))
            });
            page.list(LARGE, rows);
        });
    }

    fn footer(&mut self, report: &Report<'_>) {
        let plan = report.plan;
        self.list(SMALL, report.facts.notes.iter().map(|note| format!("- Note: {}\n", prose(note))));
        self.text.truncate(self.text.trim_end().len());
        let facts = prose(&words::clip(&words::facts(&report.facts, plan.now), 200));
        self.text += &format!(
            "\n\n<sub>Plan `{}` as at {}. Facts: {facts}.</sub>",
            plan.id,
            words::instant(plan.now, plan.timezone)
        );
    }
}

fn start(plan: &Plan, wave: Option<&Wave>) -> String {
    wave.and_then(|wave| wave.start).map_or("once the holds clear".to_owned(), |at| words::instant(at, plan.timezone))
}

fn place(source: Option<&Position>) -> String {
    source.map_or(String::new(), |source| format!(" at {}", code(&source.to_string())))
}

fn change(change: &Change) -> String {
    let (subject, place, message) = (code(&change.subject), place(change.source.as_ref()), prose(&change.message));
    format!("- **{subject}**{place}: {message}\n{}", block("diff", &comparison::diff(change)))
}

fn rule(plan: &Plan, findings: &[Finding], most: usize) -> String {
    let source = annotations::places(plan, &findings[0]).first().copied();
    let mut text = format!("- **{}**{}:", code(&findings[0].rule), place(source));
    let mut shown = 0;
    while shown < findings.len().min(most) && text.len() < SMALL / 2 {
        let finding = &findings[shown];
        let mut lines = finding.message.lines();
        text +=
            &format!("{}{}", if shown == 0 { " " } else { "  <br>Also: " }, prose(lines.next().unwrap_or_default()));
        if !finding.nodes.is_empty() {
            let until = finding.until.map(|until| format!(", until {}", words::instant(until, plan.timezone)));
            let nodes = fold(finding.nodes.iter().map(|node| code(node)), 4);
            text += &format!("<br>Nodes: {nodes}{}", until.unwrap_or_default());
        }
        text.extend(words::seen(finding).filter(|_| shown == 0).map(|seen| format!("<br>Saw: {}", code(&seen))));
        text += &format!("\n{}", block("", &lines.collect::<Vec<_>>()));
        shown += 1;
    }
    if shown < findings.len() {
        text += &format!("  <br>And {}.\n", count(findings.len() - shown, "more message"));
    }
    text
}
