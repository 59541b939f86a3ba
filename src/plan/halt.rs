//! What a stage's halt holds, and for how long. The controller asks here too.

use super::Effect;
use super::note::Note;
use crate::api::{ClusterFacts, Halt};
use crate::policy::Program;

/// False once there is another target: for the halt's node or, if that is gone, for its upgrade.
pub fn halt_stands(program: &Program, facts: &ClusterFacts, halt: &Halt) -> bool {
    let of_node =
        facts.nodes.iter().find(|node| node.name == halt.node).and_then(|node| program.target(node, halt.kind));
    let of_upgrade = || Some(program.upgrades[program.find_upgrade(&halt.upgrade, halt.kind)?].target.clone());
    of_node.or_else(of_upgrade).is_none_or(|target| target == halt.target)
}

/// It outlasts its stage, as a failed step outlasts its upgrade.
pub(super) fn halt_note(program: &Program, facts: &ClusterFacts) -> Option<Note> {
    let halt = facts.run.halted.as_ref().filter(|halt| halt_stands(program, facts, halt))?;
    let clause = program.watched_stage(&halt.stage).map_or(program.planner.failed_step, |stage| stage.clause);
    Some(Note::new(clause, Effect::Wait, &halt.message))
}
