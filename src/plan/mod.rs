//! The planner: a pure function from a program, facts and a time to a plan, and to permits for what may start now.
//!
//! `route` chooses passes, and tries each by running its `schedule` forward on estimates. The controller plans the
//! same way at every decision, and carries out only what `Schedule::next` started at the present instant.

mod audits;
mod budgets;
mod calendar;
pub mod caveats;
mod claims;
pub mod compare;
mod context;
mod drain_once;
mod edited;
mod finding;
mod findings;
mod finished;
mod halt;
mod health;
mod images;
mod judge;
mod limits;
mod note;
mod options;
mod ordering;
mod outcome;
mod passes;
mod pending;
mod permit;
mod precheck;
mod promotion;
mod proof;
mod protected_pods;
mod queries;
mod reached;
mod recheck;
mod record;
mod renamed;
pub mod rollout;
mod room;
mod route;
mod schedule;
mod second_step;
mod soak;
mod stage;
mod state;
mod timetable;
mod trace;
mod tracer;
mod unknown;
mod warnings;
mod watch;
mod whole;

pub use calendar::*;
pub use finding::*;
pub use finished::*;
pub use halt::halt_stands;
pub use images::*;
pub use options::Options;
pub use outcome::*;
pub use permit::*;
pub use queries::*;
pub use reached::{planned_evidence, update_reached};
pub use recheck::Checkpoint;
pub use trace::*;
pub use watch::{StageAnswer, ask_stage};

use self::context::Purpose;
use crate::api::ClusterFacts;
use crate::api::time::Time;
use crate::policy::Program;

/// The dry run.
pub fn plan(program: &Program, facts: &ClusterFacts, options: &Options) -> Plan {
    let edited = edited::with_rests(program, facts, options.now);
    let facts = edited.as_ref().unwrap_or(facts);
    let handed_back = second_step::without_refused(program, facts, options);
    let facts = handed_back.as_ref().unwrap_or(facts);
    whole::run(program, facts, options, state::cluster(facts, options.now), Purpose::DryRun).0
}

/// The whole remaining way, checked strictly, and a permit for each step that may start at `now`.
pub fn next(program: &Program, facts: &ClusterFacts, now: Time) -> (Plan, Vec<Permit>) {
    whole::run(program, facts, &Options::strict(now), state::cluster(facts, now), Purpose::Permits)
}

/// The plan for a cluster whose nodes could not be listed.
pub fn without_facts(program: &Program, now: Time, cause: &str) -> Plan {
    let mut plan =
        plan(program, &ClusterFacts::default(), &Options { now, strict: false, trace: None, max_facts_age: None });
    let clause = &program[program.planner.known_facts];
    plan.verdict = Verdict::Unknown;
    plan.findings =
        vec![Finding::new(&clause.id, Effect::Unknown, Vec::new(), cause.to_owned(), clause.location.position())];
    plan
}
