//! Which stage a step is in.

use super::context::EvalContext;
use super::note::Note;
use crate::api::Node;
use crate::policy::Program;

pub(super) fn built_in_stage(program: &Program, node: &Node) -> usize {
    program.parts.stages.len() + usize::from(!node.is_control_plane())
}

pub(super) fn stage_id(program: &Program, stage: usize) -> Option<String> {
    program.parts.stages.get(stage).map(|stage| program[stage.clause].id.clone())
}

/// The first stage that matches the evaluated step.
pub(super) fn stage_of(eval: &EvalContext<'_>) -> Result<usize, Box<Note>> {
    let cx = eval.cx;
    for index in eval.candidates(&cx.shortlists.stages) {
        if eval.matches(cx.program.parts.stages[index].clause)? {
            return Ok(index);
        }
    }
    Ok(built_in_stage(cx.program, eval.cluster.node(eval.node)))
}
