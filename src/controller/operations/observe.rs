//! Observe mode. It asks for the dry run, so no permit is ever made.

use crate::api::Run;
use crate::api::time::Time;
use crate::controller::decide::Decision;
use crate::controller::ports::{View, World};
use crate::controller::transitions;
use crate::plan::{self, Options, Plan};

/// The journal is read as it stands, and none of its steps or hooks is carried on.
pub async fn look(world: &World) -> Result<(View, Decision), String> {
    let view = world.observer.view().await;
    view.blind.clone().map_or(Ok(()), Err)?;
    let stored = if view.runs.is_empty() { Ok(None) } else { world.store.latest_run().await };
    let stored = stored.map_err(|error| format!("cannot read the UpgradeRuns: {error}"))?;
    let (run, now) = (stored.map(|(run, _)| run).unwrap_or_default(), world.observer.now());
    let work = move || {
        let plan = dry_run(&view, &run, now);
        let (permits, releases, notices, rests_on) = Default::default();
        (view, Decision { run, plan, permits, releases, notices, rests_on })
    };
    Ok(world.evaluator.run("a decision", work).await)
}

fn dry_run(view: &View, run: &Run, now: Time) -> Option<Plan> {
    let program = view.program.as_ref().ok().filter(|it| view.no_credential.is_none() || it.upgrades.is_empty())?;
    let mut facts = view.facts.clone();
    facts.run = transitions::facts(run, now);
    // os:reader cannot read a machine config, so a strict plan would always be Unknown.
    Some(plan::plan(program, &facts, &Options { now, strict: false, trace: None, max_facts_age: None }))
}
