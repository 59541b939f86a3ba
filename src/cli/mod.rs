//! Arguments, output and exit codes.

mod check;
#[cfg(test)]
mod compatibility;
mod connection;
mod controller;
mod diagnostics;
mod eval;
mod explain;
mod facts;
mod formats;
mod init;
mod inputs;
mod migrate;
mod now;
mod operations;
mod output;
mod plan;
mod schema;
mod snapshot;
mod status;
mod steer;
mod stop;
mod subject;
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Compiles Talos Linux and Kubernetes upgrade plans from CEL policies and node facts.
#[derive(Parser)]
#[command(name = "talgate", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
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
    /// Write a starter policy, its test and a CI workflow
    Init(init::Args),
    /// Turn tuppr's documents into talgate's, and list what then differs
    Migrate(migrate::Args),
    /// Print the live cluster's facts, to plan from without access to it
    Snapshot(snapshot::Args),
    /// Show what the controller is doing, or what holds it
    Status(status::Args),
    /// Approve an upgrade's target, for the rules that ask for that
    Approve(steer::ApproveArgs),
    /// Start no more steps of an upgrade
    Suspend(steer::Args),
    /// Go on with a suspended upgrade
    Resume(steer::Args),
    /// Go on after a failed step
    Retry(steer::Args),
    /// Enforce the policies in the cluster, and carry out the plan
    Controller(controller::Args),
    /// Print a JSON Schema for editors, or the CustomResourceDefinitions
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success = 0,
    /// There is no way to the target, or a test failed, or a person must act.
    Denied = 1,
    /// Bad arguments or documents. clap uses the same code.
    Invalid = 2,
    /// It cannot be told.
    Unknown = 3,
}

/// Runs the `talgate` command with the process's arguments.
pub fn main() -> ExitCode {
    let exit = match Cli::parse().command {
        Command::Plan(args) => plan::run(&args),
        Command::Snapshot(args) => snapshot::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Test(args) => test::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Eval(args) => eval::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Migrate(args) => migrate::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Approve(args) => steer::approve(&args),
        Command::Suspend(args) => steer::suspend(&args),
        Command::Resume(args) => steer::resume(&args),
        Command::Retry(args) => steer::retry(&args),
        Command::Controller(args) => controller::run(args),
        Command::Schema(args) => schema::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "talgate", &mut script);
            output::print(script, Exit::Success)
        }
    };
    ExitCode::from(exit as u8)
}
