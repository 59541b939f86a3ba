//! A Talos cluster on loopback: simulated machines around a real Kubernetes control plane.
//!
//! It shares the proto files with talgate and nothing else, so that the two cannot share a mistake.

mod api;
mod boot;
mod config;
mod control;
mod etcd;
mod facts;
mod kube;
mod machine;
mod manifests;
mod pki;
mod process;
mod registry;
mod sandbox;
mod sequences;
mod version;
mod world;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/server/mod.rs"));
}

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Simulates a Talos cluster on loopback.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Start a sandbox, and stay in the foreground until SIGINT or SIGTERM.
    Run(sandbox::Options),
    /// Look at or disturb a running sandbox. The change has been made when the command returns.
    Ctl {
        /// The sandbox's folder.
        dir: PathBuf,
        #[command(subcommand)]
        request: control::Request,
    },
    /// Run a program until standard input closes.
    #[command(hide = true)]
    Supervise {
        program: OsString,
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(command)));
    if let Err(error) = result {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run(command: Command) -> Result {
    match command {
        Command::Run(options) => sandbox::run(options).await,
        Command::Ctl { dir, request } => {
            Ok(std::io::stdout().write_all(control::ask(&dir, request).await?.as_bytes())?)
        }
        Command::Supervise { program, arguments } => process::supervise(&program, &arguments).await,
    }
}
