//! One look at one cluster: what its controller has written, and whether that can be believed.

use std::sync::Arc;

use super::text::{describe, describe_run};
use crate::api::kubernetes::node_from_object;
use crate::api::time::format_time;
use crate::api::{JournalEntry, Status, is_upgrade_kind};
use crate::cli::cluster::error::ClusterError;
use crate::cli::cluster::stored::{current, documents, journal, target};
use crate::cli::exit::Exit;
use crate::collect::list_nodes;
use crate::controller::adapters::cluster::{Presence, presence};
use crate::controller::failures;
use crate::controller::model::documents::{Stored, compile};
use crate::kubernetes::{Client, LONG_DEADLINE};
use crate::plan::is_seen_behind;
use crate::report::status::UpgradeStatus;
use crate::report::words::{fold, printable};

const RETRIED: &str = "This is out of date: a retry has been asked for, and has not begun yet.\n";

#[derive(Clone)]
pub struct StatusSummary {
    pub text: String,
    pub exit: Exit,
    /// Nothing will change unless a person acts.
    pub settled: bool,
    /// Every upgrade is at its target.
    pub done: bool,
    /// One word, and a sentence, for a table.
    pub reason: String,
    pub message: String,
    pub upgrades: Vec<UpgradeStatus>,
}

impl StatusSummary {
    /// Of a cluster that could not be read.
    pub fn unread(message: String, settled: bool) -> Self {
        let (text, reason) = (format!("{}\n", printable(&message)), "Unknown".to_owned());
        Self { text, exit: Exit::Unknown, settled, done: false, reason, message, upgrades: Vec::new() }
    }
}

pub async fn read_status(client: &Client, colour: bool) -> Result<StatusSummary, ClusterError> {
    let documents = documents(client).await?;
    let (run, subjects) = journal(client, &documents).await?;
    let failures = || run.iter().flat_map(failures);
    let left_behind: Vec<_> = failures().filter_map(|failure| failure.without_upgrade(&subjects)).collect();
    let counting = || documents.iter().filter(|it| !it.subject.gone);
    let statuses: Vec<_> = documents.iter().filter(|it| it.subject.is_upgrade()).map(current).collect();
    // Every upgrade repeats the warnings of the policies' audits.
    let warns_alone = |it: &Stored| statuses.is_empty() && !it.subject.status.warnings.is_empty();
    let shown = documents
        .iter()
        .filter(|it| is_upgrade_kind(it.subject.kind) || it.subject.status.is("Stalled") || warns_alone(it));
    // A retry changes no generation, so the failure looks current until the controller has seen it.
    let retried = (counting().filter_map(current).any(has_failed) || !left_behind.is_empty())
        && run.is_some()
        && failures().all(|failure| failure.is_retried(&subjects));
    let lag_note = lag_note(client, &documents).await?.or(retried.then(|| RETRIED.to_owned()));
    let leader_note = leader_note(presence(client).await);
    let mut text: String = leader_note.iter().chain(&lag_note).map(String::as_str).collect();
    text.extend(shown.map(|document| describe(document, colour)));
    let is_shown = |step| documents.iter().any(|it| !it.subject.gone && it.subject.owns(step));
    let unowned: Vec<_> = run.iter().flat_map(|run| &run.in_flight).filter(|entry| !is_shown(&entry.step)).collect();
    if statuses.is_empty() && left_behind.is_empty() && unowned.is_empty() {
        text += "Idle: there is no upgrade.\n";
    }
    text.extend(run.as_ref().map(describe_run));
    for JournalEntry { step, progress, .. } in unowned {
        let line = format!("{}  {} {}  {} (its upgrade is deleted)", step.node, step.kind, step.to, progress.doing());
        text += &format!("  {}\n", printable(&line));
    }
    text.extend(left_behind.iter().map(|failure| format!("  {}\n", printable(failure))));
    let run_stalled = !left_behind.is_empty() && !retried;
    let stalled = counting().filter_map(current).any(|it| it.is("Stalled") && !(retried && has_failed(it)));
    let unknown = statuses.iter().any(|status| status.is_none_or(|status| status.reason() == Some("Unknown")));
    let busy = (lag_note.is_some() && leader_note.is_none())
        || statuses.iter().any(|status| status.is_none_or(|status| status.is("Reconciling")));
    let exit = match (stalled || run_stalled, unknown || leader_note.is_some() || lag_note.is_some()) {
        (true, _) => Exit::Denied,
        (_, true) => Exit::Unknown,
        _ => Exit::Success,
    };
    let done = statuses.iter().all(|status| status.is_some_and(|status| status.is("Ready")));
    // A new upgrade that the controller has yet to see may supersede the failure.
    let stalled = stalled || (run_stalled && statuses.iter().all(Option::is_some));
    let upgrades: Vec<_> = documents.iter().filter(|it| it.subject.is_upgrade()).map(upgrade_status).collect();
    let conditions = || counting().filter_map(current).filter_map(|status| Some((status, status.condition("Ready")?)));
    let urgency = |status: &Status| {
        (
            !status.is("Stalled"),
            status.reason() != Some("Unknown"),
            status.reason() != Some("Running"),
            status.is("Ready"),
        )
    };
    let worst = conditions().min_by_key(|(status, _)| (urgency(status), status.progress.is_none()));
    let (reason, message) = match (exit, worst, leader_note.as_ref().or(lag_note.as_ref())) {
        (Exit::Denied, ..) if run_stalled => ("Failed", left_behind[0].as_str()),
        (Exit::Unknown, _, Some(note)) => ("Unknown", note.trim_end()),
        (Exit::Unknown, ..) if statuses.contains(&None) => ("Unknown", "No controller has looked at an upgrade yet."),
        (_, Some((_, ready)), _) if exit != Exit::Success || !upgrades.is_empty() => {
            (ready.reason.as_str(), ready.message.as_str())
        }
        _ => ("Idle", "There is no upgrade."),
    };
    Ok(StatusSummary {
        reason: reason.to_owned(),
        message: message.to_owned(),
        upgrades,
        text,
        exit,
        done,
        settled: (stalled || !busy) && run.is_none_or(|run| run.in_flight.is_empty()),
    })
}

fn upgrade_status(upgrade: &Stored) -> UpgradeStatus {
    let (kind, name) = (upgrade.subject.kind, upgrade.subject.name.clone());
    UpgradeStatus { kind, name, target: target(upgrade).to_owned(), status: current(upgrade).cloned() }
}

fn has_failed(status: &Status) -> bool {
    matches!(status.reason(), Some("Failed" | "HookFailed"))
}

/// A status stays Ready until the controller has heard from a node that has just joined, been selected or gone back.
async fn lag_note(client: &Client, documents: &[Stored]) -> Result<Option<String>, ClusterError> {
    let is_ready = |it: &&Stored| it.subject.is_upgrade() && current(it).is_some_and(|status| status.is("Ready"));
    let ready: Vec<_> = documents.iter().filter(is_ready).cloned().map(Arc::new).collect();
    if ready.is_empty() {
        return Ok(None);
    }
    let program = compile(&ready).map_err(|mistakes| {
        let first = mistakes.first().map(|mistake| mistake.message.as_str()).unwrap_or_default();
        ClusterError::Uncompiled(first.to_owned())
    })?;
    let objects = list_nodes(&client.with_deadline(LONG_DEADLINE)).await.map_err(ClusterError::Nodes)?;
    let nodes = objects.iter().map(node_from_object);
    let behind = nodes.filter(|node| program.upgrades.iter().any(|upgrade| is_seen_behind(upgrade, node)));
    let names = printable(&fold(behind.map(|node| node.name).collect::<Vec<_>>(), 5));
    Ok((!names.is_empty())
        .then(|| format!("This is out of date: by their Nodes, these are not at the target: {names}.\n")))
}

/// A status stays as it was when its controller stopped.
fn leader_note(presence: Presence) -> Option<String> {
    let leader_note = match presence {
        Presence::Leading => return None,
        Presence::Gone(None) => "No controller is running".to_owned(),
        Presence::Gone(Some(since)) => format!("No controller has been running since {}", format_time(since)),
        Presence::Unknown(cause) => format!("Whether a controller is running is not known ({})", printable(&cause)),
    };
    Some(format!("{leader_note}, so this may be out of date.\n"))
}
