//! One cluster's plan.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::comparison;
use crate::api::time::Time;
use crate::plan::{Effect, Finding, Pass, Plan, PlannedStep, Verdict, Wave};
use crate::report::Report;
use crate::report::style::{BOLD, DIM, GREEN, MAGENTA, RED, YELLOW};
use crate::report::words::{self, count, fold, printable};

/// How many lines of waves all passes share before they fold.
const WAVE_LINES: usize = 30;

struct Printer<'a, W> {
    out: &'a mut W,
    plan: &'a Plan,
    verbose: bool,
    folded: bool,
}

pub fn write(out: &mut impl Write, report: &Report<'_>, verbose: bool) -> io::Result<()> {
    let plan = report.plan;
    let mut printer = Printer { out, plan, verbose, folded: false };
    printer.summary(report)?;
    if let Some(comparison) = report.comparison {
        comparison::write(printer.out, comparison, plan, verbose)?;
    }
    for (index, pass) in plan.passes.iter().enumerate() {
        printer.pass(index, pass)?;
    }
    for findings in words::by_effect(&plan.findings) {
        printer.findings(findings)?;
    }
    if printer.folded {
        writeln!(out, "\n{DIM}Some of this is folded; -v shows it all.{DIM:#}")?;
    }
    Ok(())
}

pub fn style_of(verdict: Verdict) -> anstyle::Style {
    let colour = match verdict {
        Verdict::Allowed | Verdict::UpToDate | Verdict::Idle => GREEN,
        Verdict::Waiting => YELLOW,
        Verdict::Denied => RED,
        Verdict::Unknown => MAGENTA,
    };
    colour.bold()
}

impl<W: Write> Printer<'_, W> {
    fn summary(&mut self, report: &Report<'_>) -> io::Result<()> {
        let plan = self.plan;
        let style = style_of(plan.verdict);
        writeln!(self.out, "{style}{:?}{style:#}: {}", plan.verdict, printable(&words::headline(plan)))?;
        for line in words::totals(plan).into_iter().chain(words::reach(plan)) {
            writeln!(self.out, "{line}")?;
        }
        writeln!(self.out)?;
        for upgrade in &plan.upgrades {
            let (name, nodes) = (printable(&upgrade.name), count(upgrade.selected, "node"));
            self.field(
                "Target",
                &format!(
                    "{} from {} {name}: {} of {nodes} at it{}",
                    upgrade.target,
                    upgrade.kind,
                    upgrade.at_target,
                    words::overridden(upgrade)
                ),
            )?;
        }
        if !plan.in_flight.is_empty() {
            let steps = plan.in_flight.iter().map(|step| format!("{} ({} {})", step.node, step.kind, step.to));
            let steps = self.names(steps.collect(), 4);
            self.field("Started", &steps)?;
        }
        self.field("Facts", &words::facts(&report.facts, plan.now))?;
        report.facts.notes.iter().try_for_each(|note| self.field("", note))
    }

    fn field(&mut self, name: &str, value: &str) -> io::Result<()> {
        writeln!(self.out, "{DIM}{name:<8}{DIM:#}{}", printable(value))
    }

    fn pass(&mut self, index: usize, pass: &Pass) -> io::Result<()> {
        let waves = words::waves_of(self.plan, index);
        let (title, impact) = words::pass_title(pass.kind, waves);
        writeln!(self.out, "\n{BOLD}{}. {title}{BOLD:#}  {impact}", index + 1)?;
        writeln!(self.out, "   {DIM}{}{DIM:#}", printable(&pass.reason))?;
        for refusal in &pass.instead_of {
            let rules = words::by_rule(&refusal.findings).map(|findings| findings[0].rule.as_str());
            let refused =
                format!("{} {} is not possible yet: {}", words::component(refusal.kind), refusal.to, fold(rules, 3));
            writeln!(self.out, "   {DIM}{}.{DIM:#}", printable(&refused))?;
            for finding in refusal.findings.iter().filter(|_| self.verbose) {
                writeln!(self.out, "     {DIM}{}{DIM:#}", printable(&finding.message))?;
            }
        }
        let steps = waves.iter().flat_map(|wave| &wave.steps);
        let images: BTreeSet<_> = steps.filter_map(PlannedStep::image_repository).collect();
        if !images.is_empty() && !self.verbose {
            let images = self.names(images.into_iter().collect(), 1);
            writeln!(self.out, "   {DIM}Installer: {images}{DIM:#}")?;
        }

        let most = (WAVE_LINES / self.plan.passes.len()).max(3);
        let hidden = if self.verbose || waves.len() <= most { 0..0 } else { most - 2..waves.len() - 1 };
        let mut previous = None;
        for (index, wave) in waves.iter().enumerate() {
            if !hidden.contains(&index) {
                self.wave(wave, previous)?;
                previous = Some(wave);
            } else if index == hidden.start {
                let nodes = count(waves[hidden.clone()].iter().map(|wave| wave.steps.len()).sum(), "node");
                writeln!(self.out, "   {DIM}… {} of {nodes} in all{DIM:#}", count(hidden.len(), "more wave"))?;
                self.folded = true;
            }
        }
        Ok(())
    }

    /// The day and the stage are given only where they change.
    fn wave(&mut self, wave: &Wave, previous: Option<&Wave>) -> io::Result<()> {
        let zone = self.plan.timezone;
        let local = |time: Option<Time>, format| time.map(|time| time.with_timezone(&zone).format(format).to_string());
        let day = |wave: &Wave| local(wave.start, "%a %Y-%m-%d");
        let when = match (day(wave), local(wave.start, "%H:%M"), local(wave.end, "%H:%M %Z")) {
            (Some(today), Some(start), Some(end)) => {
                let same_day = previous.and_then(day).is_some_and(|day| day == today);
                format!("{:<14} {start}–{end}", if same_day { "" } else { &today })
            }
            _ if previous.is_some_and(|previous| previous.start.is_none()) => "then".to_owned(),
            _ => "once the holds clear".to_owned(),
        };
        let stage = wave.stage.as_ref().filter(|_| previous.is_none_or(|previous| previous.stage != wave.stage));
        let after = (!wave.after.is_empty()).then(|| format!("after {}", fold(&wave.after, 2)));
        let (first, kind) = (&wave.steps[0], self.plan.passes[wave.pass].kind);
        let is_second = previous.is_some_and(|previous| previous.steps[0].kind != kind);
        let half = (first.kind != kind || is_second).then(|| words::component(first.kind).to_owned());
        let details: Vec<_> =
            half.into_iter().chain(stage.map(|stage| format!("stage {stage}"))).chain(after).collect();
        let details = if details.is_empty() {
            String::new()
        } else {
            format!("  {DIM}({}){DIM:#}", printable(&details.join(", ")))
        };
        if !self.verbose {
            let nodes = self.names(wave.steps.iter().map(|step| &step.node).collect(), 4);
            return writeln!(self.out, "   {when:<31}  {nodes}{details}");
        }
        writeln!(self.out, "   {}{details}", when.trim_start())?;
        for step in &wave.steps {
            let detail = step
                .image
                .as_deref()
                .or(step.moves_followers.then_some("then the controller managers, schedulers and kube-proxy"));
            let line = format!("{}  {}  {}", step.node, words::change([step].into_iter()), detail.unwrap_or_default());
            writeln!(self.out, "     {}", printable(line.trim_end()))?;
        }
        Ok(())
    }

    fn findings(&mut self, findings: &[Finding]) -> io::Result<()> {
        let effect = findings[0].effect;
        let (colour, most) = match effect {
            Effect::Deny => (RED, 12),
            Effect::Unknown => (MAGENTA, 12),
            Effect::Wait | Effect::Skip => (YELLOW, 8),
            Effect::Warn => (YELLOW, 5),
            Effect::Deferred => (BOLD, 8),
        };
        let style = colour.bold();
        writeln!(self.out, "\n{style}{}{style:#}", words::heading(effect))?;
        let mut rules: Vec<_> = words::by_rule(findings).collect();
        if effect == Effect::Deferred && rules.len() > most {
            // A stage's `require` that is false today must not be among those that are folded.
            rules.sort_by_key(|findings| (findings[0].seen.is_none(), findings[0].rule.starts_with("builtin/")));
        }
        let (shown, hidden) = self.split(&rules, most);
        for findings in shown {
            let Finding { rule, source, .. } = &findings[0];
            if effect == Effect::Deferred && !self.verbose {
                writeln!(self.out, "  {}  {DIM}{}{DIM:#}", printable(rule), printable(&findings[0].message))?;
                continue;
            }
            writeln!(self.out, "  {BOLD}{}{BOLD:#}  {DIM}{}{DIM:#}", printable(rule), printable(&source.to_string()))?;
            let (shown, hidden) = self.split(findings, 3);
            shown.iter().try_for_each(|finding| self.finding(finding))?;
            if !hidden.is_empty() {
                writeln!(self.out, "    {DIM}… {}{DIM:#}", count(hidden.len(), "more message"))?;
            }
        }
        if !hidden.is_empty() {
            let ids = printable(&fold(hidden.iter().map(|findings| &findings[0].rule), 3));
            writeln!(self.out, "  {DIM}… {}: {ids}{DIM:#}", count(hidden.len(), "more rule"))?;
        }
        Ok(())
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        for line in finding.message.lines() {
            writeln!(self.out, "    {}", printable(line))?;
        }
        if !finding.nodes.is_empty() {
            let nodes = self.names(finding.nodes.iter().collect(), 6);
            let until = finding.until.map(|until| format!("; until {}", words::instant(until, self.plan.timezone)));
            let label = if finding.nodes.len() == 1 { "Node" } else { "Nodes" };
            writeln!(self.out, "    {DIM}{label}:{DIM:#} {nodes}{}", until.unwrap_or_default())?;
        }
        words::seen(finding).iter().try_for_each(|seen| writeln!(self.out, "    {DIM}{}{DIM:#}", printable(seen)))
    }

    fn split<'i, T>(&mut self, items: &'i [T], most: usize) -> (&'i [T], &'i [T]) {
        let (shown, hidden) = items.split_at(if self.verbose { items.len() } else { most.min(items.len()) });
        self.folded |= !hidden.is_empty();
        (shown, hidden)
    }

    fn names(&mut self, names: Vec<impl AsRef<str>>, most: usize) -> String {
        let shown = self.split(&names, most).0.len();
        printable(&fold(names, shown))
    }
}
