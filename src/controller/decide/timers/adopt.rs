//! Starts the soaks and cooldowns that the present policy asks for after steps that another permitted, as when a stage or
//! a budget was renamed.

use std::collections::BTreeSet;

use super::finished::finished_but;
use super::timer::{cooldown, fingerprint, is_cooldown, is_soak, join};
use crate::api::time::Time;
use crate::api::{Fact, Run, SoakedVersion, Span};
use crate::controller::model::view::View;
use crate::plan::{self, Rest, RestsAfter};
use crate::policy::Program;

pub fn adopt(run: &mut Run, program: &Program, view: &View, now: Time) {
    if plan::longest_rest(program).is_none() {
        return;
    }
    let down = view.facts.nodes.iter().filter(|node| node.ready != Fact::Known(true));
    let down: BTreeSet<_> = down.map(|node| &node.name).collect();
    let back = |node: &String| match down.contains(node) {
        true => Some(now),
        false => view.ready_since.get(node).copied().filter(|&time| time <= now),
    };
    let finished = finished_but(run, Some(&program.policy_hash), back, now);
    for RestsAfter { step, cooldowns, soak, target } in plan::rests_after(program, &view.facts, &finished, now) {
        for Rest { id, since, length } in cooldowns {
            if !run.rests.iter().any(|timer| is_cooldown(timer, &id, &step.node)) {
                run.rests.push(cooldown(&id, &step.node, Span(length), since));
            }
        }
        let Some(Rest { id, since, length }) = soak else { continue };
        let member = fingerprint(&step.node);
        let own: Vec<_> = run.rests.iter().filter(|timer| is_soak(timer, &member, step.kind, &step.to)).collect();
        if own.iter().all(|timer| timer.id != id) {
            let recorded = own.iter().find_map(|timer| timer.of.clone());
            let of = recorded.unwrap_or_else(|| SoakedVersion::on_the_way(step.kind, &step.to, target.as_ref()));
            join(&mut run.rests, &id, of, member, Span(length), since, step.to < step.from);
        }
    }
}
