//! The argument that stands in for the clock.

use chrono::{SubsecRound, Utc};

use crate::api::time::{Time, parse_time};

#[derive(clap::Args)]
pub struct NowArg {
    /// Take this as the time, such as 2026-03-07T01:00:00Z [default: the present]
    #[arg(long, value_name = "RFC3339", value_parser = parse_time)]
    now: Option<Time>,
}

impl NowArg {
    pub fn time(&self) -> Time {
        self.now.unwrap_or_else(Utc::now).trunc_subsecs(0)
    }
}
