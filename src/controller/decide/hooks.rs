//! When each hook runs, as part of a decision. One runs at a time, and no step starts meanwhile.

use std::collections::BTreeSet;

use super::retries::{RunFailure, a_step_lacks_a_retry, is_retried, note_resets};
use crate::api::time::Time;
use crate::api::{
    FailedHook, HookJob, HookRecord, HookRound, HookStage, Hooks, JournalEntry, OfUpgrade, RunPhase, StepKind,
    document_id,
};
use crate::controller::decide::Decision;
use crate::controller::model::external::JobState;
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::subject::upgrade_by_id;
use crate::controller::model::upgrades::{find_upgrade, id_of, is_suspended, next_wave};
use crate::controller::model::view::View;
use crate::plan::{Permit, Plan, Verdict};
use crate::policy::{Program, Upgrade, hash};

const KEPT_RECORDS: usize = 50;
const LONGEST_CAUSE: usize = 600;
/// A Job's name is also a label's value, which has at most 63 bytes.
const LONGEST_SLUG: usize = 24;

pub const STARTED: &str = "HookStarted";
pub const DONE: &str = "HookDone";
pub const FAILED: &str = "HookFailed";

/// Takes in what the running hook's Job has come to. `resets` are the reset annotations that exist now.
pub fn follow_job(decision: &mut Decision, view: &View, resets: &BTreeSet<String>, now: Time) {
    let hooks = &mut decision.run.hooks;
    let Some(job) = &mut hooks.job else { return };
    let cause = match view.external.state_of(job) {
        None | Some(JobState::Unavailable(_) | JobState::Forbidden(_)) => return,
        Some(JobState::Running) => return job.created = true,
        Some(JobState::Succeeded) => None,
        Some(JobState::Failed(cause)) => Some(clip(cause.trim_end_matches('.'), LONGEST_CAUSE)),
    };
    let Some(HookJob { name: job, upgrade, stage, hook, .. }) = hooks.job.take() else { return };
    let title = format!("The {stage} hook {} of {upgrade}", hook.name);
    let way_out = match stage {
        HookStage::Pre => "then run `talgate retry`",
        HookStage::Post => "and do by hand what it was to do",
    };
    let failure = cause.map(|cause| format!("{title} has failed: {cause}. Look at Job {job}, {way_out}."));
    decision.notices.push(match &failure {
        Some(message) => Notice::remark(&upgrade, FAILED, message.clone(), true),
        None => Notice::remark(&upgrade, DONE, format!("{title} is done."), false),
    });
    if let (Some(message), HookStage::Pre) = (failure.clone(), stage) {
        hooks.failed = Some(FailedHook { upgrade: upgrade.clone(), message, stale_resets: resets.clone() });
    }
    hooks.ended.drain(..hooks.ended.len().saturating_sub(KEPT_RECORDS - 1));
    hooks.ended.push(HookRecord { upgrade, stage, name: hook.name, job, ended_at: now, failure });
}

/// Starts the hook that is due. It needs no plan, so that neither a broken policy nor a lost credential keeps a
/// post hook from running.
pub fn start_due(decision: &mut Decision, view: &View, plan: Option<&Plan>) {
    note_resets(&mut decision.run, &view.subjects);
    if !decision.run.hooks.is_busy() {
        return;
    }
    let stopped = decision.run.hooks.failed.is_some() || a_step_lacks_a_retry(&decision.run, &view.subjects);
    // A rollback goes on all the same.
    let halted = decision.run.halted.is_some() && plan.is_none_or(|plan| plan.verdict != Verdict::Allowed);
    let mut rounds = std::mem::take(&mut decision.run.hooks.rounds);
    for round in rounds.iter_mut().filter(|round| round.stage == HookStage::Pre) {
        let is_over = stopped
            || (!is_resuming(decision, &round.upgrade, view) && (halted || has_ended(&round.upgrade, view, plan)));
        if is_over && !decision.is_at_work(&round.upgrade) {
            round.stage = HookStage::Post;
            round.pre.clear();
            // A post hook that was corrected meanwhile counts. One that was removed is still owed.
            let stated = find_upgrade(view, &round.upgrade).map(|upgrade| &upgrade.procedure.hooks.post);
            stated.filter(|post| !post.is_empty()).into_iter().for_each(|post| round.post.clone_from(post));
        }
    }
    rounds.retain(|it| it.stage == HookStage::Pre || !it.post.is_empty() || decision.is_at_work(&it.upgrade));
    decision.run.hooks.rounds = rounds;
    clear_failed_hook(decision, view, plan);

    let may_go_on = |upgrade: &str| {
        let sound = plan.is_some_and(|plan| !matches!(plan.verdict, Verdict::Denied | Verdict::Unknown));
        // It may well be waiting by now, because of the hook before.
        let allowed = is_resuming(decision, upgrade, view) || (sound && !is_suspended(view, upgrade));
        allowed && !stopped && view.external.tuppr.is_none()
    };
    let rounds = &decision.run.hooks.rounds;
    let post = rounds.iter().position(|round| round.stage == HookStage::Post && !round.post.is_empty());
    let pre = || rounds.iter().position(|round| !round.pre.is_empty() && may_go_on(&round.upgrade));
    if let (None, Some(round)) = (&decision.run.hooks.job, post.or_else(pre)) {
        start_job(decision, round);
    }
    decision.run.phase = if decision.run.is_stopped() { RunPhase::Failed } else { RunPhase::Running };
}

/// The permits that may be used now. If one of them needs a pre hook, that starts instead of them all.
pub fn admit(
    decision: &mut Decision,
    view: &View,
    program: &Program,
    plan: &Plan,
    mut permits: Vec<Permit>,
) -> Vec<Permit> {
    if is_held(decision, view) {
        return Vec::new();
    }
    // Both upgrades' pre hooks run before two steps that share a drain.
    let stated = |permit: &Permit| -> Option<Vec<&Upgrade>> {
        let step = &permit.grant().step;
        let next = step.then.iter().map(|next| (&next.upgrade, StepKind::Kubelet));
        let names = [(&step.upgrade, step.kind)].into_iter().chain(next);
        names.map(|(name, kind)| Some(&program.upgrades[program.find_upgrade(name, kind)?])).collect()
    };
    // A round is opened only for a step that is then taken, so those with a pre hook to run are tried first.
    let needs_pre_hook = permits.iter().position(|permit| {
        let mut upgrades = stated(permit).into_iter().flatten();
        upgrades.any(|it| !it.procedure.hooks.pre.is_empty() && decision.run.hooks.round(&id_of(it)).is_none())
    });
    if let Some(index) = needs_pre_hook {
        permits = vec![permits.swap_remove(index)];
    }
    permits.retain(|permit| {
        let Some(upgrades) = stated(permit) else { return false };
        if !decision.run.is_open() {
            decision.begin_run(plan);
        }
        upgrades.into_iter().all(|upgrade| {
            decision.run.targets.insert(id_of(upgrade), upgrade.target.to_string());
            open_round(decision, &id_of(upgrade), &upgrade.procedure.hooks, &permit.grant().step.node)
        })
    });
    permits
}

/// Whether a failed step that is retried may go on now. Its post hooks have run, so its pre hooks do again.
pub fn admit_again(decision: &mut Decision, view: &View, entry: &JournalEntry) -> bool {
    let upgrade = entry.step.upgrade_id();
    let stated = find_upgrade(view, &upgrade).map(|upgrade| &upgrade.procedure.hooks);
    let recorded = decision.run.procedures.get(&entry.procedure).map(|procedure| &procedure.hooks);
    let hooks = stated.or(recorded).cloned().unwrap_or_default();
    // The post hooks would be due at once.
    let stopped = hooks != Hooks::default() && a_step_lacks_a_retry(&decision.run, &view.subjects);
    !stopped && !is_held(decision, view) && open_round(decision, &upgrade, &hooks, &entry.step.node)
}

pub fn is_held(decision: &Decision, view: &View) -> bool {
    let hooks = &decision.run.hooks;
    let owed = hooks.rounds.iter().any(|round| round.stage == HookStage::Post);
    view.external.tuppr.is_some() || hooks.job.is_some() || hooks.failed.is_some() || owed
}

/// True if no pre hook stands before the node's step.
fn open_round(decision: &mut Decision, upgrade: &str, hooks: &Hooks, node: &str) -> bool {
    if let Some(round) = decision.run.hooks.round(upgrade) {
        return round.pre.is_empty();
    }
    if *hooks != Hooks::default() {
        let Hooks { pre, post } = hooks.clone();
        decision.run.hooks.rounds.push(HookRound { upgrade: upgrade.to_owned(), stage: HookStage::Pre, pre, post });
        decision.needs_fresh.insert(node.to_owned());
    }
    if !hooks.pre.is_empty() {
        start_job(decision, decision.run.hooks.rounds.len() - 1);
    }
    hooks.pre.is_empty()
}

fn start_job(decision: &mut Decision, round: usize) {
    // Numbers start over if all runs are deleted, and an old Job must not pass for a new one.
    let (run, salt) = (decision.run.name(), hash(&decision.run.started_at));
    let hooks = &mut decision.run.hooks;
    let HookRound { upgrade, stage, pre, post } = &mut hooks.rounds[round];
    let hook = if *stage == HookStage::Pre { pre.remove(0) } else { post.remove(0) };
    hooks.started += 1;
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let slug: String = hook.name.chars().take(LONGEST_SLUG).map(plain).collect();
    let name = format!("{run}-{}-{stage}-{slug}-{}", hooks.started, &salt[..6]);
    let message = format!("The {stage} hook {} of {upgrade} has started, as Job {name}.", hook.name);
    decision.notices.push(Notice::remark(upgrade, STARTED, message, false));
    hooks.job = Some(HookJob { name, upgrade: upgrade.clone(), stage: *stage, hook, created: false });
}

/// Not before its round has turned to the post hooks.
fn clear_failed_hook(decision: &mut Decision, view: &View, plan: Option<&Plan>) {
    let Some(failed) = &decision.run.hooks.failed else { return };
    let upgrade = failed.upgrade.clone();
    let retried = RunFailure::Hook(failed).is_retried(&view.subjects);
    // Taking the target back is an answer to the failure. A deletion may be a prune that nobody has seen.
    let moot = upgrade_by_id(&view.subjects, &upgrade).is_some()
        && has_ended(&upgrade, view, plan)
        && !is_resuming(decision, &upgrade, view);
    let turned = decision.run.hooks.round(&upgrade).is_none_or(|round| round.stage == HookStage::Post);
    if turned && (retried || moot) {
        let message = format!("The failed pre hook of {upgrade} no longer stops the run.");
        decision.notices.push(Notice::remark(&upgrade, "Retried", message, false));
        decision.run.hooks.failed = None;
    }
}

/// Whether a retried step of the upgrade waits for `admit_again`.
fn is_resuming(decision: &Decision, upgrade: &str, view: &View) -> bool {
    decision
        .run
        .failed
        .iter()
        .any(|failed| failed.entry.step.upgrade_id() == upgrade && is_retried(failed, &view.subjects))
}

/// Whether the upgrade is known to have no step left.
fn has_ended(upgrade: &str, view: &View, plan: Option<&Plan>) -> bool {
    match plan {
        _ if upgrade_by_id(&view.subjects, upgrade).is_none() => true,
        Some(plan) if !matches!(plan.verdict, Verdict::Denied | Verdict::Unknown) => next_wave(plan, upgrade).is_none(),
        // The trouble may be another upgrade's.
        Some(plan) => plan.upgrades.iter().any(|it| {
            let followers = view.facts.followers.known().is_some_and(|version| *version >= it.target);
            let arrived = it.selected > 0 && it.at_target == it.selected && (it.kind == "TalosUpgrade" || followers);
            arrived && document_id(it.kind, &it.name) == upgrade
        }),
        None => false,
    }
}
