//! What the controllers of a fleet's clusters say, for `talgate status`.

use std::fmt::Write;

use serde::Serialize;

use super::style::{BOLD, GREEN, MAGENTA, RED, YELLOW};
use super::words::{clip, count, printable};
use crate::api::{API_VERSION, Status};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetStatus {
    api_version: &'static str,
    kind: &'static str,
    /// None without a fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// At least one, in the order of the fleet's file.
    pub clusters: Vec<ClusterStatus>,
}

#[derive(Serialize)]
pub struct ClusterStatus {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// That of the upgrade with the worst news, or Unknown or Idle.
    pub reason: String,
    /// A person must act.
    pub stalled: bool,
    pub message: String,
    pub upgrades: Vec<UpgradeStatus>,
    /// What `talgate status` prints of this cluster alone.
    #[serde(skip)]
    pub details: String,
}

#[derive(Clone, Serialize)]
pub struct UpgradeStatus {
    pub kind: &'static str,
    pub name: String,
    pub target: String,
    /// None until a controller has looked at this generation.
    pub status: Option<Status>,
}

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Stalled,
    Unknown,
    Busy,
    Done,
}

impl ClusterStatus {
    pub fn tone(&self) -> Tone {
        match self.reason.as_str() {
            _ if self.stalled => Tone::Stalled,
            "Unknown" => Tone::Unknown,
            "UpToDate" | "Idle" => Tone::Done,
            _ => Tone::Busy,
        }
    }

    /// `v1.12.6 on 2/3` for each upgrade.
    pub fn targets(&self) -> String {
        let target = |upgrade: &UpgradeStatus| match upgrade.status.as_ref().and_then(|it| it.progress.as_ref()) {
            Some(progress) => format!("{} on {}", upgrade.target, progress.nodes),
            None => upgrade.target.clone(),
        };
        printable(&self.upgrades.iter().map(target).collect::<Vec<_>>().join(", "))
    }
}

impl FleetStatus {
    pub fn new(name: Option<&str>, clusters: Vec<ClusterStatus>) -> Self {
        Self { api_version: API_VERSION, kind: "FleetStatus", name: name.map(str::to_owned), clusters }
    }

    pub fn worst_first(&self) -> Vec<&ClusterStatus> {
        let mut clusters: Vec<_> = self.clusters.iter().collect();
        clusters.sort_by_key(|cluster| (cluster.tone(), &cluster.reason));
        clusters
    }

    /// `3 clusters: 1 Failed, 2 Waiting.`
    pub fn tally(&self) -> String {
        let clusters = self.worst_first();
        let parts = clusters.chunk_by(|a, b| a.reason == b.reason).map(|it| format!("{} {}", it.len(), it[0].reason));
        printable(&format!("{}: {}.", count(clusters.len(), "cluster"), parts.collect::<Vec<_>>().join(", ")))
    }

    /// A line for each cluster, and then all that a stalled or unknown one says. It has colours.
    pub fn text(&self) -> String {
        let clusters = self.worst_first();
        let widest = |text: fn(&ClusterStatus) -> String| clusters.iter().map(|it| text(it).len()).max().unwrap_or(0);
        let (names, reasons, targets) =
            (widest(|it| it.name.clone()), widest(|it| it.reason.clone()), widest(ClusterStatus::targets));
        let mut text = format!("{}\n", self.tally());
        for cluster in &clusters {
            let style = match cluster.tone() {
                Tone::Stalled => RED,
                Tone::Unknown => MAGENTA,
                Tone::Busy => YELLOW,
                Tone::Done => GREEN,
            };
            let (name, reason, message) =
                (&cluster.name, printable(&cluster.reason), printable(&clip(&cluster.message, 200)));
            let _ = writeln!(
                text,
                "  {name:<names$}  {style}{reason:<reasons$}{style:#}  {:<targets$}  {message}",
                cluster.targets()
            );
        }
        for cluster in clusters
            .iter()
            .filter(|it| self.clusters.len() == 1 || (it.tone() < Tone::Busy && it.details.lines().count() > 1))
        {
            let _ = write!(text, "\n{BOLD}== {}{BOLD:#}\n{}", cluster.name, cluster.details);
        }
        text
    }
}
