//! A command on each cluster of a fleet: which are meant, their connections, and what became of each.

use std::path::PathBuf;

use futures::future::join_all;
use tokio::sync::Semaphore;

use super::error::ClusterError;
use super::progress;
use crate::api::{Diagnostic, FleetCluster};
use crate::cli::exit::Exit;
use crate::cli::fleet::{Fleet, FleetArgs};
use crate::cli::output;
use crate::kubernetes::{Client, Contexts};
use crate::report::words::{count, printable};

/// Each may be silent for as long as a request's deadline.
pub const AT_ONCE: usize = 32;

// Without any of these, a command is about one context, even where there is a talgate.yaml.
#[derive(clap::Args)]
pub struct FleetChoice {
    /// Every cluster of this file, by its `context` [default FILE: talgate.yaml]
    #[arg(long, value_name = "FILE", num_args = 0..=1, conflicts_with = "context", help_heading = "Fleet")]
    fleet: Option<Option<PathBuf>>,
    /// Only this cluster of the fleet; may be repeated
    #[arg(long = "cluster", value_name = "NAME", conflicts_with = "context", help_heading = "Fleet")]
    clusters: Vec<String>,
    /// Only the clusters of this group; may be repeated
    #[arg(long = "group", value_name = "NAME", conflicts_with = "context", help_heading = "Fleet")]
    groups: Vec<String>,
}

impl FleetChoice {
    pub fn open(&self) -> Result<Option<Fleet>, Vec<Diagnostic>> {
        if self.fleet.is_none() && self.clusters.is_empty() && self.groups.is_empty() {
            return Ok(None);
        }
        let (fleet, clusters, groups) = (self.fleet.clone().flatten(), self.clusters.clone(), self.groups.clone());
        if let Some(file) = fleet.as_ref().filter(|file| file.symlink_metadata().is_err()) {
            let error = Diagnostic::error(format!("--fleet names the file {}, which does not exist", file.display()));
            return Err(vec![error.help("if that is an upgrade's name, put it before --fleet")]);
        }
        let missing =
            || vec![Diagnostic::error("there is no talgate.yaml with a Fleet").help("name one with --fleet FILE")];
        FleetArgs { fleet, clusters, groups }.open()?.ok_or_else(missing).map(Some)
    }
}

pub struct Connections<'a> {
    contexts: Contexts,
    fleet: &'a Fleet,
}

impl<'a> Connections<'a> {
    pub fn new(contexts: Contexts, fleet: &'a Fleet) -> Self {
        Self { contexts, fleet }
    }

    /// Does the job for each cluster that the command is about, many at once. The results are in their order.
    pub async fn each<T>(&self, job: impl AsyncFn(&'a FleetCluster) -> T) -> Vec<T> {
        let (slots, bar) = (Semaphore::new(AT_ONCE), progress::of_clusters(self.fleet.members.len()));
        let results = join_all(self.fleet.members.iter().map(async |member| {
            let _slot = slots.acquire().await;
            let result = job(&member.cluster).await;
            bar.inc(1);
            result
        }));
        let results = results.await;
        bar.finish_and_clear();
        results
    }

    /// Never the current context, which may be any cluster's.
    pub async fn to(&self, cluster: &FleetCluster) -> Result<Client, ClusterError> {
        let context = cluster.context.as_ref().ok_or(ClusterError::NoContext)?;
        // Also among those that the command is not about.
        let mut all = self.fleet.head.document.spec.clusters.iter();
        if let Some(other) = all.find(|it| it.context == cluster.context && it.name != cluster.name) {
            return Err(ClusterError::SharedContext(other.name.clone()));
        }
        self.contexts.client(context).await.map_err(ClusterError::Kubeconfig)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Changed,
    /// It needed nothing.
    LeftAlone,
    /// A part of it was changed, or a write got no answer.
    MayBeChanged,
    Failed,
}

pub struct Outcome {
    pub cluster: String,
    pub effect: Effect,
    pub lines: Vec<String>,
}

/// Lists exactly which clusters were and were not changed. It is a success only if none failed.
pub fn report(outcomes: &[Outcome]) -> Exit {
    let lists = [
        ("Changed", &[Effect::Changed][..]),
        ("Partly changed, or not known", &[Effect::MayBeChanged]),
        ("Not changed", &[Effect::LeftAlone, Effect::Failed]),
    ];
    let width = outcomes.iter().map(|outcome| outcome.cluster.len()).max().unwrap_or(0);
    let mut text = String::new();
    for (title, effects) in lists {
        let listed: Vec<_> = outcomes.iter().filter(|outcome| effects.contains(&outcome.effect)).collect();
        text.extend((!listed.is_empty()).then(|| format!("{title}: {}\n", count(listed.len(), "cluster"))));
        for Outcome { cluster, lines, .. } in listed {
            text.extend(lines.iter().map(|line| format!("  {cluster:<width$}  {}\n", printable(line))));
        }
    }
    let has_failed = outcomes.iter().any(|outcome| outcome.effect > Effect::LeftAlone);
    output::print(text, if has_failed { Exit::Unknown } else { Exit::Success })
}
