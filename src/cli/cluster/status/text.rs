//! An upgrade or a run, as `talgate status` prints it.

use anstyle::{AnsiColor, Style};

use crate::api::time::format_time;
use crate::api::{Run, document_id};
use crate::cli::cluster::stored::{current, target};
use crate::controller::describe_warning;
use crate::controller::model::documents::Stored;
use crate::controller::model::subject::RUN;
use crate::report::words::{self, count, fold, printable};

const BAR: u32 = 24;

pub fn describe(document: &Stored, colour: bool) -> String {
    let title = printable(format!("{} {}", document.subject.id(), target(document)).trim_end());
    if document.subject.gone {
        return format!("{title}: Deleted\n  Only a finalizer keeps it, so nothing starts.\n");
    }
    let Some((status, ready)) = current(document).and_then(|status| Some((status, status.condition("Ready")?))) else {
        return format!("{title}: Unknown\n  No controller has looked at this yet.\n");
    };
    let style = match (status.is("Ready"), status.is("Stalled")) {
        _ if !colour => Style::new(),
        (true, _) => AnsiColor::Green.on_default().bold(),
        (_, true) => AnsiColor::Red.on_default().bold(),
        _ => AnsiColor::Yellow.on_default().bold(),
    };
    let mut lines = Vec::new();
    if let Some(progress) = &status.progress {
        let full = (progress.at_target * BAR).checked_div(progress.selected).unwrap_or(0).min(BAR) as usize;
        let left =
            progress.steps_left.filter(|&left| left > 0).map(|left| format!(", {} left", count(left as usize, "step")));
        let bar = format!("{}{}", "#".repeat(full), "-".repeat(BAR as usize - full));
        lines.push(format!("[{bar}] {} nodes at the target{}", progress.nodes, left.unwrap_or_default()));
    }
    lines.push(ready.message.clone());
    lines.extend(status.in_flight.iter().map(|step| {
        format!(
            "{}  {} {}  {}",
            step.node,
            step.kind,
            crate::report::words::arrival(step.goal, &step.to, None),
            step.doing
        )
    }));
    // The message may have quoted the first.
    let quoted = status
        .holds
        .first()
        .is_some_and(|hold| ready.message.contains(&hold.rule) && ready.message.contains(&hold.message));
    for (index, hold) in status.holds.iter().enumerate() {
        lines.extend(
            (index > 0 || !quoted).then(|| format!("{} ({}): {}", hold.rule, fold(&hold.nodes, 3), hold.message)),
        );
        lines.extend(hold.seen.iter().map(|seen| format!("{} saw {}", hold.rule, words::values(seen))));
    }
    let lasting = status.reached.last().filter(|entry| entry.until.is_none());
    lines.extend(
        lasting
            .map(|entry| format!("The selected nodes have run {} since {}.", entry.version, format_time(entry.since))),
    );
    lines.extend(status.warnings.iter().map(|warning| format!("Warning: {}", describe_warning(warning))));
    let lines: String = lines.iter().map(|line| format!("  {}\n", printable(line))).collect();
    format!("{title}: {style}{}{style:#}\n{lines}", printable(&ready.reason))
}

pub fn describe_run(run: &Run) -> String {
    let when = match run.ended_at {
        Some(ended) => format!("at {}", format_time(ended)),
        None => format!("since {}", format_time(run.started_at)),
    };
    let list = |label: &str, nodes: Vec<&String>| (!nodes.is_empty()).then(|| format!(", {label}: {}", fold(nodes, 5)));
    let in_flight = list("in flight", run.in_flight.iter().map(|entry| &entry.step.node).collect());
    let failed = list("failed", run.failed.iter().map(|failed| &failed.entry.step.node).collect());
    let halted = list("halted by", run.halted.iter().map(|halted| &halted.halt.stage).collect());
    let nodes = printable(&in_flight.into_iter().chain(failed).chain(halted).collect::<String>());
    format!(
        "{}: {:?} {when}, {} done{nodes}\n",
        document_id(RUN, &run.name()),
        run.phase,
        count(run.done as usize, "step")
    )
}
