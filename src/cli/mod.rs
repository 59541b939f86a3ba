//! Arguments, output and exit codes.

mod base;
mod check;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
mod cluster_args;
#[cfg(all(test, feature = "cluster"))]
mod compatibility;
mod diagnostics;
mod dry_run;
mod eval;
mod exit;
mod explain;
mod facts;
mod fleet;
mod formats;
mod gathered;
mod init;
mod inputs;
mod migrate;
mod now;
mod output;
mod parallel;
mod plan;
mod prometheus_args;
mod reboot;
mod schema;
mod sources;
mod stop;
mod subject;
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::exit::Exit;

/// Compiles Talos Linux and Kubernetes upgrade plans from CEL policies and node facts.
#[derive(Parser)]
#[command(name = "talgate", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show what the documents would do to which node and when, or which rule forbids it
    Plan(plan::Args),
    /// Find mistakes in the documents, without a cluster or facts
    Check(check::Args),
    /// Run PolicyTest documents
    Test(test::Args),
    /// Say why a node is held or placed where it is, or what a rule saw
    Explain(explain::Args),
    /// Print the value of a CEL expression as JSON
    Eval(eval::Args),
    /// Find the repository's clusters, and write talgate.yaml and a CI workflow
    Init(init::Args),
    /// Turn tuppr's documents into talgate's, and list what then differs
    Migrate(migrate::Args),
    /// Print the line that asks for a rolling reboot, and with --apply set it in the cluster
    Reboot(reboot::Args),
    #[command(flatten)]
    Cluster(cluster::Command),
    /// Print a JSON Schema for editors, or the CustomResourceDefinitions
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `talgate` command with the process's arguments.
pub fn main() -> ExitCode {
    // Most commands need them, and they take about as long as the arguments and a few files do.
    crate::threads::in_background(crate::policy::compile_built_in_rules);
    let exit = match Cli::parse().command {
        Command::Plan(args) => plan::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Test(args) => test::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Eval(args) => eval::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Migrate(args) => migrate::run(&args),
        Command::Reboot(args) => reboot::run(&args),
        Command::Cluster(command) => cluster::run(command),
        Command::Schema(args) => schema::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "talgate", &mut script);
            output::print(script, Exit::Success)
        }
    };
    ExitCode::from(exit as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arguments are added late, and a doc comment on one of their structs would then replace it.
    #[test]
    fn a_command_keeps_its_description() {
        let described = |cli: &clap::Command| {
            let own = cli.get_subcommands().filter(|it| it.get_name() != "help");
            Vec::from_iter(own.map(|it| it.get_about().unwrap().to_string()))
        };
        let mut cli = Cli::command();
        let stated = described(&cli);
        cli.build();
        assert_eq!(described(&cli), stated);
    }
}
