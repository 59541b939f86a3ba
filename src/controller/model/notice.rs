//! The moments of a run that people are told of. Each is announced once it is in the journal, or in a status.

use std::fmt;

use super::subject::Subject;
use crate::api::{Failure, Goal, Run, RunPhase, StepInFlight};
use crate::report::words::{arrival, count};

#[derive(Clone, Debug)]
pub enum Notice {
    RunStarted {
        run: String,
        plan: String,
        steps: usize,
        upgrades: Vec<String>,
    },
    RunEnded {
        run: String,
        phase: RunPhase,
        done: u32,
        upgrades: Vec<String>,
    },
    StepStarted(StepInFlight),
    StepDone(StepInFlight),
    StepWithdrawn(StepInFlight, String),
    StepFailed(StepInFlight, Failure),
    /// A person, or a new target, has cleared the failure.
    Retried(StepInFlight),
    /// An upgrade has come to be held, or is held by something else. `stalled`: a person must act.
    Held {
        upgrade: String,
        reason: String,
        /// The first that holds it.
        rule: Option<String>,
        message: String,
        stalled: bool,
    },
    /// Of an upgrade's hooks, silences or warnings, or of a failure that it has left behind.
    Remark {
        upgrade: String,
        reason: &'static str,
        message: String,
        warning: bool,
    },
}

pub const UPDATE_GIT: &str = "A machine config in Git that still names the old Kubernetes versions would undo this: update it before you apply it.";

impl Notice {
    pub fn run_ended(run: &Run) -> Self {
        let upgrades = run.targets.keys().cloned().collect();
        Self::RunEnded { run: run.name(), phase: run.phase, done: run.done, upgrades }
    }

    pub fn remark(upgrade: &str, reason: &'static str, message: String, warning: bool) -> Self {
        Self::Remark { upgrade: upgrade.to_owned(), reason, message, warning }
    }

    /// An Event's reason.
    pub fn reason(&self) -> &str {
        match self {
            Self::RunStarted { .. } => "RunStarted",
            Self::RunEnded { .. } => "RunEnded",
            Self::StepStarted(_) => "StepStarted",
            Self::StepDone(_) => "StepDone",
            Self::StepWithdrawn(..) => "StepWithdrawn",
            Self::StepFailed(..) => "StepFailed",
            Self::Retried(_) => "Retried",
            Self::Held { reason, .. } => reason,
            Self::Remark { reason, .. } => reason,
        }
    }

    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::StepWithdrawn(..)
                | Self::StepFailed(..)
                | Self::Held { stalled: true, .. }
                | Self::Remark { warning: true, .. }
        )
    }

    /// The objects that get an Event.
    pub fn about<'a>(&self, subjects: &'a [Subject]) -> Vec<&'a Subject> {
        let mut about: Vec<_> = subjects.iter().filter(|subject| self.concerns(subject)).collect();
        // The run outlives its upgrades.
        if about.iter().all(|subject| subject.gone) {
            about.extend(subjects.iter().filter(|subject| subject.is_run()));
        }
        about
    }

    fn concerns(&self, subject: &Subject) -> bool {
        match self {
            Self::RunStarted { upgrades, .. } | Self::RunEnded { upgrades, .. } => upgrades.contains(&subject.id()),
            Self::StepStarted(step)
            | Self::StepDone(step)
            | Self::StepWithdrawn(step, _)
            | Self::StepFailed(step, _)
            | Self::Retried(step) => subject.owns(step),
            Self::Held { upgrade, .. } | Self::Remark { upgrade, .. } => *upgrade == subject.id(),
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |step: &StepInFlight| {
            let from = if step.goal == Goal::Version { format!("{} to ", step.from) } else { String::new() };
            format!("{}: {} {from}{}", step.node, step.kind, arrival(step.goal, &step.to, step.schematic.as_deref()))
        };
        match self {
            Self::RunStarted { run, plan, steps, .. } => {
                write!(f, "{run} has started: plan {plan}, {}.", count(*steps, "step"))
            }
            Self::RunEnded { run, phase, done, upgrades } => {
                let ended = if *phase == RunPhase::Succeeded { "has succeeded" } else { "was abandoned" };
                write!(f, "{run} {ended} after {}.", count(*done as usize, "step"))?;
                let kubernetes = upgrades.iter().any(|upgrade| upgrade.starts_with("KubernetesUpgrade/"));
                if kubernetes && *done > 0 { write!(f, " {UPDATE_GIT}") } else { Ok(()) }
            }
            Self::StepStarted(step) => write!(f, "{} has started.", name(step)),
            Self::StepDone(step) => write!(f, "{} is done.", name(step)),
            Self::StepWithdrawn(step, why) => write!(f, "{} was withdrawn. {why}", name(step)),
            Self::StepFailed(step, why) => write!(f, "{} has failed ({}). {}", name(step), why.reason, why.message),
            Self::Retried(step) => write!(f, "{} no longer stops the run.", name(step)),
            Self::Held { upgrade, message, .. } => write!(f, "{upgrade} is held. {message}"),
            Self::Remark { message, .. } => f.write_str(message),
        }
    }
}

/// At most `bytes` of a text, so that no message can swell an object.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(bytes - 3)]) }
}

/// Adds a sentence to a text that may lack its full stop, as a cause or a rule's message may. A text of several lines
/// may end in YAML to copy, which gets none.
pub fn followed_by(text: &str, sentence: &str) -> String {
    let text = text.trim_end();
    let joint = match text {
        "" => "",
        _ if text.ends_with(['.', '!', '?']) => " ",
        _ if text.contains('\n') => "\n",
        _ => ". ",
    };
    [text, joint, sentence].concat()
}

pub fn sentences(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let (mut all, mut last) = (String::new(), None);
    for text in texts {
        all.extend(last.replace(text).map(|before| followed_by(before.as_ref(), "")));
    }
    all + last.as_ref().map_or("", AsRef::as_ref)
}
