//! The faults that are edits to the documents.

use fastrand::Rng;

use super::faults::Fault;
use super::wishes::random::{self, neighbour, one_in, pick};
use super::wishes::{Kind, Life, NO_DOWNGRADE, Policy, Upgrade, Waiver, Wishes, goals};
use super::world::{State, World};
use crate::api::time::Time;

/// None if there was nothing of the sort to edit.
pub fn strike(world: &World, state: &mut State, fault: Fault, seconds: u64) -> Option<()> {
    let (mut wishes, now) = (state.wishes.clone(), state.now());
    match fault {
        Fault::Deletion | Fault::SlowDeletion => delete(world, state, &mut wishes, fault, seconds)?,
        Fault::NewSelectors => {
            let Upgrade { kind, target, .. } = state.random.choice(&wishes.upgrades)?.clone();
            let nodes: Vec<_> = state.cluster.nodes.keys().cloned().collect();
            wishes.upgrades.retain(|upgrade| upgrade.kind != kind);
            wishes.upgrades.extend(random::upgrades(&mut state.random, kind, &target, &nodes));
        }
        Fault::NewTarget | Fault::Rollback | Fault::Suspension | Fault::ApprovalRevoked | Fault::NewSettings => {
            edit_upgrade(&mut state.random, &mut wishes, fault)?;
        }
        Fault::NewSchematic | Fault::NewReboot => {
            let random = &mut state.random;
            let talos: Vec<_> = wishes.upgrades.iter_mut().filter(|upgrade| upgrade.kind == Kind::Talos).collect();
            let (asked, stays) = (&mut random.choice(talos)?.goals, !one_in(random, 3));
            match fault {
                Fault::NewSchematic => asked.schematic = stays.then(|| goals::schematic(random)),
                _ => asked.reboot_after = stays.then(|| goals::reboot_after(random, now)),
            }
        }
        _ => edit_policy(&mut state.random, &mut wishes, fault, now)?,
    }
    state.edit(|old| *old = wishes);
    Some(())
}

/// It comes back after so many seconds, perhaps under another name.
fn delete(world: &World, state: &mut State, wishes: &mut Wishes, fault: Fault, seconds: u64) -> Option<()> {
    let Upgrade { kind, name, uid, nodes, target, .. } =
        state.random.choice(wishes.live().collect::<Vec<_>>())?.clone();
    wishes.upgrades.retain_mut(|upgrade| {
        upgrade.deleting |= upgrade.uid == uid;
        upgrade.uid != uid || fault == Fault::SlowDeletion
    });
    let name = pick(&mut state.random, [name, name, "again"]);
    let again = random::upgrade(&mut state.random, kind, name, nodes, target);
    world.heal(state, seconds, move |state| {
        state.edit(|wishes| {
            wishes.upgrades.retain(|upgrade| upgrade.uid != uid);
            let taken = wishes.upgrades.iter().any(|upgrade| upgrade.kind == kind && upgrade.name == name);
            wishes.upgrades.extend((!taken).then_some(again));
        });
    });
    Some(())
}

fn edit_upgrade(random: &mut Rng, wishes: &mut Wishes, fault: Fault) -> Option<()> {
    let upgrade = random.choice(&mut wishes.upgrades)?;
    match fault {
        Fault::Suspension => upgrade.suspended = true,
        Fault::ApprovalRevoked => drop(upgrade.approved.take()?),
        Fault::NewTarget => upgrade.target = neighbour(upgrade.kind, &upgrade.target, random.bool())?,
        Fault::Rollback => {
            upgrade.target = neighbour(upgrade.kind, &upgrade.target, false).filter(|_| upgrade.kind == Kind::Talos)?;
            let waiver = Waiver { id: NO_DOWNGRADE.into(), version: Some(upgrade.target.clone()), until: None };
            wishes.policy.edit().waivers.push(waiver);
        }
        _ => match random.u8(..4) {
            0 => upgrade.parallelism = pick(random, [None, Some(1), Some(3)]),
            1 => upgrade.checks_health ^= true,
            2 => upgrade.nodrain ^= true,
            _ => upgrade.maintenance = upgrade.maintenance.is_none().then(|| random::window(random)),
        },
    }
    Some(())
}

fn edit_policy(random: &mut Rng, wishes: &mut Wishes, fault: Fault, now: Time) -> Option<()> {
    let waiver = random::waiver(random, wishes, now);
    let (policy, upgrades) = (wishes.policy.edit(), &wishes.upgrades);
    let stays = !one_in(random, 5);
    match fault {
        Fault::NewPolicy => *policy = random::policy(random, upgrades, now),
        Fault::NewDrainOnce => policy.drain_once ^= true,
        Fault::BrokenPolicy => policy.broken = true,
        Fault::PolicyDeletion if random.bool() => policy.life = Life::Deleting,
        Fault::PolicyDeletion => *policy = Policy { life: Life::Gone, ..Policy::default() },
        Fault::NewRule if stays => policy.rules.push(random::rule(random, upgrades, now)),
        Fault::NewRule => drop(policy.rules.pop()?),
        Fault::NewFreeze => policy.freeze = stays.then(|| random::period(random, now, 30)),
        Fault::NewWindow => policy.window = stays.then(|| random::window(random)),
        Fault::NewBudget => policy.budget = stays.then(|| random::budget(random)),
        Fault::NewLimit => policy.limit = stays.then(|| random::limit(random)),
        Fault::NewProtection => policy.protects_jobs = stays.then(|| random::protection(random)),
        Fault::NewStage => policy.canary = stays.then(|| random::canary(random)),
        Fault::NewSoak => policy.canary.as_mut()?.soak = random::soak(random),
        Fault::NewWaiver if policy.waivers.is_empty() || random.bool() => policy.waivers.push(waiver),
        Fault::NewWaiver => policy.waivers.clear(),
        other => unreachable!("{other:?} is no edit"),
    }
    Some(())
}
