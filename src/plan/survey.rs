//! Asks ahead, on two cores, the rules whose answer cannot change while a step waits.

use std::panic::resume_unwind;
use std::thread;

use super::context::Scene;
use super::judge::passes;
use crate::api::Otherwise;

/// Fewer evaluations than this are done before a thread has started.
const WORTH_A_THREAD: usize = 20_000;

/// For each scene, the places of the rules that must be asked when its step is due. Every other rule lets it go.
pub(super) fn rules_to_ask(scenes: &[Scene<'_>]) -> Vec<Vec<usize>> {
    let survey = |scenes: &[Scene<'_>]| scenes.iter().map(in_doubt).collect::<Vec<_>>();
    if scenes.first().is_none_or(|scene| scenes.len() * scene.cx.program.parts.rules.len() < WORTH_A_THREAD) {
        return survey(scenes);
    }
    let (ours, theirs) = scenes.split_at(scenes.len() / 2);
    thread::scope(|threads| {
        let other = thread::Builder::new().spawn_scoped(threads, || survey(theirs));
        let mut rules = survey(ours);
        rules.extend(match other {
            Ok(other) => other.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_) => survey(theirs),
        });
        rules
    })
}

fn in_doubt(scene: &Scene<'_>) -> Vec<usize> {
    let rules = scene.cx.program.parts.rules.iter().enumerate().filter(|(_, rule)| {
        rule.otherwise != Otherwise::Skip
            && (rule.reads.now || rule.reads.other_nodes || passes(rule, scene) != Ok(true))
    });
    rules.map(|(index, _)| index).collect()
}
