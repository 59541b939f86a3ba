//! A time constraint on a step, such as a window, a freeze or a soak, and what is said of a step that it holds.

use chrono::TimeDelta;

use crate::api::time::{Time, format_duration, format_time};
use crate::api::{Fact, Version};
use crate::plan::Effect;
use crate::plan::limits::LimitGroup;
use crate::plan::note::{Note, NoteText, add_a_waiver, one_line};
use crate::plan::promotion::Turn;
use crate::policy::cel::InputFingerprint;
use crate::policy::{ClauseId, Program, Restriction, Window};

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
    /// The group must have room for so many `steps`: two, if both steps under one cordon count in it.
    Limit {
        group: LimitGroup,
        steps: usize,
    },
    Soak {
        stage: usize,
        until: Time,
    },
    Follow(Turn),
    RebootAfter {
        clause: ClauseId,
        until: Time,
    },
    Backoff {
        withdrawals: u32,
        rule: String,
        until: Time,
    },
    /// `inputs` keeps apart the steps of which the rule may say different things.
    Rule {
        index: usize,
        inputs: InputFingerprint,
    },
}

impl Gate {
    pub fn limit_group(&self) -> Option<&LimitGroup> {
        if let Self::Limit { group, .. } = self { Some(group) } else { None }
    }

    /// None unless it is in the calendar.
    pub(super) fn restriction<'a>(&self, program: &'a Program) -> Option<Restriction<'a>> {
        match self {
            Self::Windows { list, matching } => {
                Some(Restriction::Windows(matching.iter().map(|&index| &program.parts.windows[*list][index]).collect()))
            }
            Self::Maintenance { upgrade } => Some(Restriction::Maintenance(&program.upgrades[*upgrade].maintenance)),
            Self::Freeze(index) => Some(Restriction::Freeze(&program.parts.freezes[*index])),
            Self::Limit { .. }
            | Self::Soak { .. }
            | Self::Follow(_)
            | Self::RebootAfter { .. }
            | Self::Backoff { .. }
            | Self::Rule { .. } => None,
        }
    }

    pub(super) fn windows<'a>(&self, program: &'a Program) -> Vec<&'a Window> {
        self.restriction(program).iter().flat_map(Restriction::windows).collect()
    }

    pub fn clauses(&self, program: &Program) -> Vec<ClauseId> {
        let parts = &program.parts;
        match *self {
            Self::Windows { .. } | Self::Maintenance { .. } | Self::Freeze(_) => {
                self.restriction(program).iter().flat_map(Restriction::clauses).collect()
            }
            Self::Soak { stage, .. } => vec![parts.stages[stage].clause],
            Self::Follow(Turn { clause, .. }) | Self::RebootAfter { clause, .. } => vec![clause],
            Self::Limit { ref group, .. } => vec![parts.limits[group.limit].clause],
            Self::Backoff { ref rule, .. } => {
                let protected = parts.protected_pods.iter().find(|it| it.id == *rule);
                vec![protected.map_or(program.planner.back_off, |it| it.clause)]
            }
            Self::Rule { index, .. } => vec![parts.rules[index].clause],
        }
    }

    /// What to say of a step of this length that the gate holds or, with `Effect::Deny`, leaves no time for.
    pub(super) fn notes(&self, program: &Program, effect: Effect, length: TimeDelta) -> Vec<Note> {
        let (windows, clauses) = (self.windows(program), self.clauses(program));
        let sooner = || format!("To go sooner, {}.", add_a_waiver(program, clauses[0]));
        let outside = |opens: String, need: String| match effect {
            Effect::Deny => format!(
                "The window {opens} leaves no time{need} in the next 366 days that every policy agrees to. \
                 Lengthen it, or make the windows overlap."
            ),
            _ => format!("Waiting for the window {opens}. {}", sooner()),
        };
        let texts: Vec<NoteText> = match *self {
            Self::Windows { .. } => {
                let need = || format!(" for a step of {}", format_duration(length));
                windows.iter().map(|window| NoteText::plain(outside(window.to_string(), need()))).collect()
            }
            Self::Maintenance { .. } => {
                let opens: Vec<_> = windows.iter().map(|window| window.to_string()).collect();
                vec![NoteText::plain(outside(opens.join(" or "), String::new()))]
            }
            Self::Freeze(index) => {
                let freeze = &program.parts.freezes[index];
                let (from, until) = (format_time(freeze.from), format_time(freeze.until));
                vec![NoteText::plain(format!("Frozen from {from} until {until}. {}", sooner()))]
            }
            Self::Soak { .. } => {
                vec![NoteText::plain(format!("The stage's nodes are soaking. {}", sooner()))]
            }
            Self::Follow(ref turn) => vec![NoteText::plain(format!("Waiting until {}. {}", turn.condition, sooner()))],
            Self::RebootAfter { until, .. } => vec![NoteText::plain(format!(
                "The reboots begin at {}. To go sooner, set an earlier `talos.rebootAfter`.",
                format_time(until)
            ))],
            Self::Limit { ref group, steps: needed } => {
                let limit = &program.parts.limits[group.limit];
                let steps = if limit.max == 1 { "1 step".to_owned() } else { format!("{} steps", limit.max) };
                let of = limit
                    .group_by
                    .as_ref()
                    .map_or(String::new(), |by| format!(" for each `{}`", one_line(by.source())));
                let rate = format!("At most {steps} may start in {}{of}", format_duration(limit.per));
                let lack =
                    if needed > 1 { "the two steps under one drain need room together" } else { "that is used up" };
                vec![NoteText::plain(format!("{rate}, and {lack}. {}", sooner()))]
            }
            Self::Backoff { .. } if clauses[0] != program.planner.back_off => vec![NoteText::plain(
                "The node's protected pods did not end in time, so other nodes go first. To go sooner, end them.",
            )],
            Self::Backoff { withdrawals, ref rule, .. } => vec![NoteText::plain(format!(
                "The step was withdrawn {withdrawals} times in a row, last by {rule}, so it waits before the next try. \
                 If the drain itself turns that rule false, change the rule."
            ))],
            Self::Rule { index, .. } => vec![NoteText::FailedRule(index)],
        };
        clauses.into_iter().zip(texts).map(|(clause, text)| Note::with(clause, effect, text)).collect()
    }
}

/// All that decides when a step may start. Steps with equal gates share one search.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Gates {
    pub gates: Vec<Gate>,
    pub target: Fact<Version>,
    pub length: TimeDelta,
    /// How long after the first step under its cordon it starts. A waiver must last until then.
    pub delay: TimeDelta,
    /// Those of the step that follows under the same cordon. Both must be open for the length of both.
    pub then: Option<Box<Gates>>,
}

#[derive(Clone)]
pub enum Opening {
    Now,
    /// The first whole minute at which every gate is open, and the gates that were closed before it, with when.
    At(Time, Vec<(Gate, Time)>),
    /// Not before other nodes change.
    Later,
    /// These windows leave no time, which denies the step.
    NoWindow(Vec<Gate>),
    /// These gates leave no time, and one is a rule or a freeze with no end in sight, so the step waits for facts.
    NoTime(Vec<Gate>),
    /// The search was given up, for a rule's cost.
    Unknown(Box<Note>),
}
