//! `talgate status`: what the controller has written, for people.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::connection::{KubeArgs, Trouble, documents, journal, target};
use crate::api::kubernetes::node_from_object;
use crate::api::time::format_time;
use crate::api::{Entry, Run, Status, document_id, is_upgrade_kind};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::collect::Kubernetes;
use crate::controller::adapters::cluster::{Presence, Requests, presence};
use crate::controller::model::documents::{Stored, compile};
use crate::controller::model::subject::RUN;
use crate::controller::{describe_warning, failures};
use crate::plan::is_seen_behind;
use crate::report::words::{self, count, fold, printable};

const BAR: u32 = 24;
const INTERVAL: Duration = Duration::from_secs(1);
const RETRIED: &str = "This is out of date: a retry has been asked for, and has not begun yet.\n";

#[derive(clap::Args)]
pub struct Args {
    /// Go on until every upgrade is done, or a person is needed
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    cluster: KubeArgs,
}

struct Sight {
    text: String,
    exit: Exit,
    /// Nothing will change unless a person acts.
    settled: bool,
    /// Every upgrade is at its target.
    done: bool,
}

pub fn run(args: &Args) -> Exit {
    args.cluster.session(async |requests| {
        let mut sight = look(requests).await?;
        if !args.watch {
            return Ok(output::print(sight.text, sight.exit));
        }
        let display = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
        display.set_style(ProgressStyle::with_template("{msg}").map_err(|error| Trouble::Cluster(error.to_string()))?);
        let mut shown = String::new();
        while !sight.settled {
            if std::io::stdout().is_terminal() && !display.is_hidden() {
                display.set_message(sight.text.clone());
            } else if sight.text != shown {
                output::print(format!("{}\n", sight.text), Exit::Success);
            }
            shown = sight.text;
            tokio::time::sleep(INTERVAL).await;
            sight = match look(requests).await {
                // The API server is away while a single control plane reboots.
                Err(Trouble::Cluster(cause)) => Sight {
                    text: format!("Trying again: {}\n", printable(&cause)),
                    exit: Exit::Unknown,
                    settled: false,
                    done: false,
                },
                sight => sight?,
            };
        }
        display.finish_and_clear();
        // A script that waits here must not take a suspension for the end.
        let unfinished = sight.exit == Exit::Success && !sight.done;
        Ok(output::print(sight.text, if unfinished { Exit::Denied } else { sight.exit }))
    })
}

async fn look(requests: &Requests) -> Result<Sight, Trouble> {
    let documents = documents(requests).await?;
    let (run, subjects) = journal(requests, &documents).await?;
    let failures = || run.iter().flat_map(failures);
    let left_behind: Vec<_> = failures().filter_map(|failure| failure.without_upgrade(&subjects)).collect();
    let counting = || documents.iter().filter(|it| !it.subject.gone);
    let statuses: Vec<_> = documents.iter().filter(|it| it.subject.is_upgrade()).map(current).collect();
    let shown = documents.iter().filter(|it| is_upgrade_kind(it.subject.kind) || it.subject.status.is("Stalled"));
    // A retry changes no generation, so the failure looks current until the controller has seen it.
    let retried = (counting().filter_map(current).any(has_failed) || !left_behind.is_empty())
        && run.is_some()
        && failures().all(|failure| failure.is_retried(&subjects));
    let lag = lag(requests, &documents).await?.or(retried.then(|| RETRIED.to_owned()));
    let doubt = doubt(presence(requests).await);
    let mut text: String = doubt.iter().chain(&lag).map(String::as_str).collect();
    text.extend(shown.map(|document| describe(document, output::wants_colour())));
    let is_shown = |step| documents.iter().any(|it| !it.subject.gone && it.subject.owns(step));
    let unowned: Vec<_> = run.iter().flat_map(|run| &run.in_flight).filter(|entry| !is_shown(&entry.step)).collect();
    if statuses.is_empty() && left_behind.is_empty() && unowned.is_empty() {
        text += "Idle: there is no upgrade.\n";
    }
    text.extend(run.as_ref().map(describe_run));
    for Entry { step, progress, .. } in unowned {
        let line = format!("{}  {} {}  {} (its upgrade is deleted)", step.node, step.kind, step.to, progress.doing());
        text += &format!("  {}\n", printable(&line));
    }
    text.extend(left_behind.iter().map(|failure| format!("  {}\n", printable(failure))));
    let run_stalled = !left_behind.is_empty() && !retried;
    let stalled = counting().filter_map(current).any(|it| it.is("Stalled") && !(retried && has_failed(it)));
    let unknown = statuses.iter().any(|status| status.is_none_or(|status| status.reason() == Some("Unknown")));
    let busy = (lag.is_some() && doubt.is_none())
        || statuses.iter().any(|status| status.is_none_or(|status| status.is("Reconciling")));
    let exit = match (stalled || run_stalled, unknown || doubt.is_some() || lag.is_some()) {
        (true, _) => Exit::Denied,
        (_, true) => Exit::Unknown,
        _ => Exit::Success,
    };
    let done = statuses.iter().all(|status| status.is_some_and(|status| status.is("Ready")));
    // A new upgrade that the controller has yet to see may supersede the failure.
    let stalled = stalled || (run_stalled && statuses.iter().all(Option::is_some));
    Ok(Sight { text, exit, done, settled: (stalled || !busy) && run.is_none_or(|run| run.in_flight.is_empty()) })
}

fn has_failed(status: &Status) -> bool {
    matches!(status.reason(), Some("Failed" | "HookFailed"))
}

/// A status stays Ready until the controller has heard from a node that has just joined, been selected or gone back.
async fn lag(requests: &Requests, documents: &[Stored]) -> Result<Option<String>, Trouble> {
    let is_ready = |it: &&Stored| it.subject.is_upgrade() && current(it).is_some_and(|status| status.is("Ready"));
    let ready: Vec<_> = documents.iter().filter(is_ready).cloned().map(Arc::new).collect();
    if ready.is_empty() {
        return Ok(None);
    }
    let program = compile(&ready).map_err(|mistakes| {
        let first = mistakes.first().map(|mistake| mistake.message.as_str()).unwrap_or_default();
        Trouble::Cluster(format!("cannot check the status against the Nodes: {first}"))
    })?;
    let objects = Kubernetes(requests.0.clone()).nodes().await.map_err(Trouble::Cluster)?;
    let nodes = objects.iter().map(node_from_object);
    let behind = nodes.filter(|node| program.upgrades.iter().any(|upgrade| is_seen_behind(upgrade, node)));
    let names = printable(&fold(behind.map(|node| node.name).collect::<Vec<_>>(), 5));
    Ok((!names.is_empty())
        .then(|| format!("This is out of date: by their Nodes, these are not at the target: {names}.\n")))
}

/// A status stays as it was when its controller stopped.
fn doubt(presence: Presence) -> Option<String> {
    let doubt = match presence {
        Presence::Leading => return None,
        Presence::Gone(None) => "No controller is running".to_owned(),
        Presence::Gone(Some(since)) => format!("No controller has been running since {}", format_time(since)),
        Presence::Unknown(cause) => format!("Whether a controller is running is not known ({})", printable(&cause)),
    };
    Some(format!("{doubt}, so this may be out of date.\n"))
}

/// A status of an earlier generation says nothing about this one.
fn current(document: &Stored) -> Option<&Status> {
    Some(&document.subject.status).filter(|status| status.observed_generation == document.subject.generation)
}

fn describe(document: &Stored, colour: bool) -> String {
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
    lines.extend(
        status.in_flight.iter().map(|step| format!("{}  {} {}  {}", step.node, step.kind, step.to, step.doing)),
    );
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
    lines.extend(status.warnings.iter().map(|warning| format!("Warning: {}", describe_warning(warning))));
    let lines: String = lines.iter().map(|line| format!("  {}\n", printable(line))).collect();
    format!("{title}: {style}{}{style:#}\n{lines}", printable(&ready.reason))
}

fn describe_run(run: &Run) -> String {
    let when = match run.ended_at {
        Some(ended) => format!("at {}", format_time(ended)),
        None => format!("since {}", format_time(run.started_at)),
    };
    let list = |label: &str, nodes: Vec<&String>| (!nodes.is_empty()).then(|| format!(", {label}: {}", fold(nodes, 5)));
    let in_flight = list("in flight", run.in_flight.iter().map(|entry| &entry.step.node).collect());
    let failed = list("failed", run.failed.iter().map(|failed| &failed.entry.step.node).collect());
    let nodes = printable(&in_flight.into_iter().chain(failed).collect::<String>());
    format!(
        "{}: {:?} {when}, {} done{nodes}\n",
        document_id(RUN, &run.name()),
        run.phase,
        count(run.done as usize, "step")
    )
}
