//! The commands that need a cluster.

mod connection;
mod controller;
mod error;
pub mod facts;
mod flags;
mod fleet;
mod operations;
mod progress;
pub mod prometheus;
mod snapshot;
mod snapshot_files;
mod status;
mod steer;
mod stored;
mod suspend;

pub use connection::KubeArgs;
pub use steer::set_reboot_after;

use super::exit::Exit;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print the live cluster's facts, to plan from without access to it
    Snapshot(snapshot::Args),
    /// Show what the controller is doing, or what holds it
    Status(status::Args),
    /// Approve an upgrade's target, schematic and reboot, for the rules that ask for that
    Approve(steer::ApproveArgs),
    /// Start no more steps of an upgrade
    Suspend(suspend::Args),
    /// Go on with a suspended upgrade
    Resume(suspend::Args),
    /// Go on after a failed step
    Retry(steer::Args),
    /// Enforce the policies in the cluster, and carry out the plan
    Controller(controller::Args),
}

pub fn run(command: Command) -> Exit {
    match command {
        Command::Snapshot(args) => snapshot::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Approve(args) => steer::approve(&args),
        Command::Suspend(args) => suspend::suspend(&args),
        Command::Resume(args) => suspend::resume(&args),
        Command::Retry(args) => steer::retry(&args),
        Command::Controller(args) => controller::run(args),
    }
}
