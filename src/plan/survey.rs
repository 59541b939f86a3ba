//! Asks ahead, on two cores, the rules whose answer cannot change while a step waits.

use super::beside;
use super::context::Scene;
use super::judge::passes;
use crate::api::Otherwise;
use crate::policy::Rule;
use crate::policy::cel::Overruns;

/// Fewer evaluations than this are done before a thread has started.
const WORTH_A_THREAD: usize = 20_000;

/// For each scene and each rule, whether the rule lets the step go, whenever it is due.
pub(super) fn passed(scenes: &[Scene<'_>]) -> Vec<Vec<bool>> {
    let survey = |scenes: &[Scene<'_>]| {
        let overruns = &Overruns::default();
        scenes.iter().map(|scene| of_one(&Scene { overruns, ..*scene })).collect::<Vec<_>>()
    };
    if scenes.first().is_none_or(|scene| scenes.len() * scene.cx.program.parts.rules.len() < WORTH_A_THREAD) {
        return survey(scenes);
    }
    let (first, second) = scenes.split_at(scenes.len() / 2);
    let (mut passed, rest) = beside(|| survey(first), || survey(second));
    passed.extend(rest);
    passed
}

fn of_one(scene: &Scene<'_>) -> Vec<bool> {
    let is_asked = |rule: &Rule| rule.otherwise != Otherwise::Skip && rule.reads.is_settled();
    scene.cx.program.parts.rules.iter().map(|rule| is_asked(rule) && passes(rule, scene, &mut 0) == Ok(true)).collect()
}
