//! In place of `cluster`, in a build without that feature: whatever needs a cluster says so.

use super::diagnostics;
use super::exit::Exit;
use crate::api::Diagnostic;

const FULL_BUILD: &str = "use a release's binary, or build without --no-default-features";

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(hide = true, disable_help_flag = true)]
    #[command(aliases = ["status", "approve", "suspend", "resume", "retry", "controller"])]
    Snapshot {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

pub fn run(_: Command) -> Exit {
    diagnostics::fail(&[unsupported().help(FULL_BUILD)])
}

#[derive(clap::Args)]
pub struct KubeArgs {}

pub fn set_reboot_after(_: &KubeArgs, _: Option<&str>, _: &str, _: impl FnOnce(&str) -> Exit) -> Exit {
    diagnostics::fail(&[unsupported().help(FULL_BUILD)])
}

fn unsupported() -> Diagnostic {
    Diagnostic::error("this talgate was built without the feature `cluster`, so it cannot reach a cluster")
}

pub mod facts {
    use crate::cli::cluster_args::ClusterArgs;
    use crate::cli::gathered::{GatherError, Gathered};
    use crate::facts::FactRequest;

    pub fn gather(_: &ClusterArgs, _: &[FactRequest]) -> Result<Gathered, GatherError> {
        let help = format!("plan from a file with --facts, or {}", super::FULL_BUILD);
        Err(GatherError::Invalid(vec![super::unsupported().help(help)]))
    }
}

pub mod prometheus {
    use crate::api::{ClusterFacts, Diagnostic};
    use crate::cli::prometheus_args::PrometheusArgs;
    use crate::facts::FactRequest;

    pub fn add_queries(args: &PrometheusArgs, _: &[FactRequest], _: &mut ClusterFacts) -> Result<(), Diagnostic> {
        args.prometheus_url.as_ref().map_or(Ok(()), |_| Err(super::unsupported().help(super::FULL_BUILD)))
    }
}
