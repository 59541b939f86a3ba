//! `talgate reboot`.

use chrono::{SubsecRound, Utc};

use super::cluster::{KubeArgs, set_reboot_after};
use super::exit::Exit;
use super::output;
use crate::api::time::{Time, format_time, parse_time};
use crate::report::words::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The TalosUpgrade's name [default: the only one]
    upgrade: Option<String>,
    /// Reboot each node that booted before this time, from this time on [default: the present]
    #[arg(long, value_name = "RFC3339", value_parser = parse_time)]
    after: Option<Time>,
    /// Also set it in the cluster, which starts the reboots
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    cluster: KubeArgs,
}

pub fn run(args: &Args) -> Exit {
    let after = format_time(args.after.unwrap_or_else(Utc::now).trunc_subsecs(0));
    let line =
        |comment: &str| output::print(format!("# {}\nrebootAfter: \"{after}\"\n", printable(comment)), Exit::Success);
    match (args.apply, args.upgrade.as_deref()) {
        (true, name) => set_reboot_after(&args.cluster, name, &after, |id| {
            line(&format!("{id} now has this under spec.talos. If Git has another time there, commit this one."))
        }),
        (false, Some(name)) => line(&format!("Commit this under spec.talos of the TalosUpgrade {name}.")),
        (false, None) => line("Commit this under spec.talos of your TalosUpgrade."),
    }
}
