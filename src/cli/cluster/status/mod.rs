//! `talgate status`: what the controller has written, in one cluster or in each of a fleet's.

mod summary;
mod text;
mod watch;

use clap::ValueEnum;

use self::summary::{StatusSummary, read_status};
use self::watch::{Source, watch};
use super::connection::{KubeArgs, block_on};
use super::fleet::{Connections, FleetChoice};
use crate::api::{Diagnostic, FleetCluster};
use crate::cli::exit::Exit;
use crate::cli::fleet::Fleet;
use crate::cli::{diagnostics, output};
use crate::report::html;
use crate::report::status::{ClusterStatus, FleetStatus};

#[derive(clap::Args)]
pub struct Args {
    /// Go on until every upgrade is done, or a person is needed
    #[arg(short, long)]
    watch: bool,
    /// With --watch, json and html are printed once, at the end
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: KubeArgs,
    #[command(flatten)]
    fleet: FleetChoice,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

pub fn run(args: &Args) -> Exit {
    match args.fleet.open() {
        Ok(None) => of_one(args),
        Ok(Some(fleet)) => of_fleet(args, &fleet).unwrap_or_else(|error| diagnostics::fail(&[error])),
        Err(errors) => diagnostics::fail(&errors),
    }
}

fn of_one(args: &Args) -> Exit {
    let name = args.cluster.context.clone().unwrap_or_else(|| "current".to_owned());
    let cluster = FleetCluster { name, ..FleetCluster::default() };
    args.cluster.session(async |client| {
        let first = read_status(client, args.wants_colour()).await?;
        let sources = vec![Source { client: Some(client.clone()), first }];
        Ok(args.show(sources, |summaries| fleet_status(None, &[&cluster], summaries), false).await)
    })
}

fn of_fleet(args: &Args, fleet: &Fleet) -> Result<Exit, Diagnostic> {
    let clusters: Vec<_> = fleet.members.iter().map(|member| &member.cluster).collect();
    let connections = Connections::new(args.cluster.contexts()?, fleet);
    block_on(async {
        let sources = connections.each(async |cluster| {
            let (client, first) = match connections.to(cluster).await {
                Ok(client) => (Some(client.clone()), read_status(&client, args.wants_colour()).await),
                Err(error) => (None, Err(error)),
            };
            Source { client, first: first.unwrap_or_else(|error| StatusSummary::unread(error.to_string(), true)) }
        });
        let sources = sources.await;
        args.show(sources, |summaries| fleet_status(Some(&fleet.head.document.name), &clusters, summaries), true).await
    })
}

fn fleet_status(name: Option<&str>, clusters: &[&FleetCluster], summaries: &[StatusSummary]) -> FleetStatus {
    let cluster = |(cluster, summary): (&&FleetCluster, &StatusSummary)| ClusterStatus {
        name: cluster.name.clone(),
        group: cluster.group.clone(),
        reason: summary.reason.clone(),
        stalled: summary.exit == Exit::Denied,
        message: summary.message.clone(),
        upgrades: summary.upgrades.clone(),
        details: summary.text.clone(),
    };
    FleetStatus::new(name, clusters.iter().zip(summaries).map(cluster).collect())
}

impl Args {
    fn wants_colour(&self) -> bool {
        self.output == Format::Text && output::wants_colour()
    }

    async fn show(
        &self,
        sources: Vec<Source>,
        status: impl Fn(&[StatusSummary]) -> FleetStatus,
        as_table: bool,
    ) -> Exit {
        let text = |summaries: &[StatusSummary]| match as_table {
            true if self.wants_colour() => status(summaries).text(),
            true => anstream::adapter::strip_str(&status(summaries).text()).to_string(),
            false => summaries[0].text.clone(),
        };
        let summaries = match self.watch {
            true => watch(sources, self.wants_colour(), (self.output == Format::Text).then_some(&text)).await,
            false => sources.into_iter().map(|source| source.first).collect(),
        };
        let has = |exit| summaries.iter().any(|summary| summary.exit == exit);
        // A script that waits here must not take a suspension for the end.
        let unfinished = (self.watch && summaries.iter().any(|summary| !summary.done)).then_some(Exit::Denied);
        let exit =
            [Exit::Denied, Exit::Unknown].into_iter().find(|&exit| has(exit)).or(unfinished).unwrap_or(Exit::Success);
        match self.output {
            Format::Text => output::print(text(&summaries), exit),
            Format::Json => output::print_json(&status(&summaries), exit),
            Format::Html => output::print(html::status_page(&status(&summaries)), exit),
        }
    }
}
