//! One thing that time must satisfy, and what is said of a step that it holds.

use chrono::TimeDelta;

use crate::api::time::{Time, format_duration, format_time};
use crate::plan::Effect;
use crate::plan::findings::{Note, Text};
use crate::policy::cel::Inputs;
use crate::policy::{ClauseId, Program, Window};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Gate {
    /// Those of one policy's windows that match the step.
    Windows {
        list: usize,
        matching: Vec<usize>,
    },
    Maintenance {
        upgrade: usize,
    },
    Freeze(usize),
    Soak {
        stage: usize,
        until: Time,
    },
    /// `inputs` keeps apart the steps of which the rule may say different things.
    Rule {
        index: usize,
        inputs: Inputs,
    },
}

impl Gate {
    pub(super) fn windows<'a>(&self, program: &'a Program) -> Vec<&'a Window> {
        match self {
            Self::Windows { list, matching } => {
                matching.iter().map(|&index| &program.parts.windows[*list][index]).collect()
            }
            Self::Maintenance { upgrade } => program.upgrades[*upgrade].maintenance.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn clauses(&self, program: &Program) -> Vec<ClauseId> {
        let parts = &program.parts;
        match *self {
            Self::Windows { .. } => self.windows(program).iter().map(|window| window.clause).collect(),
            Self::Maintenance { upgrade } => vec![program.upgrades[upgrade].maintenance[0].clause],
            Self::Freeze(index) => vec![parts.freezes[index].clause],
            Self::Soak { stage, .. } => vec![parts.stages[stage].clause],
            Self::Rule { index, .. } => vec![parts.rules[index].clause],
        }
    }

    /// What to say of a step of this length that the gate holds or, with `Effect::Deny`, leaves no time for.
    pub fn notes(&self, program: &Program, effect: Effect, length: TimeDelta) -> Vec<Note> {
        let windows = self.windows(program);
        let outside = |opens: String, need: String| match effect {
            Effect::Deny => format!(
                "The window {opens} leaves no time{need} in the next 366 days that every policy agrees to. \
                 Lengthen it, or make the windows overlap."
            ),
            _ => format!("Waiting for the window {opens}. To go sooner, add a waiver."),
        };
        let clauses = self.clauses(program);
        let texts: Vec<Text> = match *self {
            Self::Windows { .. } => {
                let need = || format!(" for a step of {}", format_duration(length));
                windows.iter().map(|window| Text::Plain(outside(window.to_string(), need()))).collect()
            }
            Self::Maintenance { .. } => {
                let opens: Vec<_> = windows.iter().map(|window| window.to_string()).collect();
                vec![Text::Plain(outside(opens.join(" or "), String::new()))]
            }
            Self::Freeze(index) => {
                let freeze = &program.parts.freezes[index];
                let (from, until) = (format_time(freeze.from), format_time(freeze.until));
                vec![Text::Plain(format!("Frozen from {from} until {until}. To go sooner, add a waiver."))]
            }
            Self::Soak { .. } => {
                vec![Text::Plain("The stage's nodes are soaking. To go sooner, add a waiver.".to_owned())]
            }
            Self::Rule { index, .. } => vec![Text::FailedRule(index)],
        };
        clauses.into_iter().zip(texts).map(|(clause, text)| Note::with(clause, effect, text)).collect()
    }
}
