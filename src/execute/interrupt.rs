//! Why a tick of a step went no further.

use super::{HostError, KubeError, Machine, NodeState};
use crate::api::{FailureReason, Position, StepInFlight};
use crate::plan::{Effect, Finding};
use crate::talos;

const SILENCE: &str = "Talos to answer";

/// `Ok`: look again at once.
pub type Tick<T = ()> = Result<T, Interrupt>;

/// Why a tick went no further. The text of a wait continues "waiting for".
pub enum Interrupt {
    /// With the reason for failing, should the timeout pass.
    Wait(FailureReason, String),
    /// A wait for what we need ourselves, which does not use up the timeout.
    Paused(String),
    Failed(FailureReason, String),
    Withdrawn(Vec<Finding>),
    Done,
}

impl Interrupt {
    pub fn wait(what: impl Into<String>) -> Self {
        Self::Wait(FailureReason::TimedOut, what.into())
    }

    /// A message is about the step's own node, unless it names another.
    pub fn on(self, node: &NodeState) -> Self {
        match self {
            Self::Wait(reason, what) => {
                Self::Wait(reason, what.replacen(SILENCE, &format!("Talos on {} to answer", node.name), 1))
            }
            other => other,
        }
    }
}

impl From<HostError> for Interrupt {
    fn from(error: HostError) -> Self {
        Self::Paused(error.to_string())
    }
}

impl From<KubeError> for Interrupt {
    fn from(error: KubeError) -> Self {
        match error {
            KubeError::Away(cause) => Self::Paused(format!("the API server ({cause})")),
            other => Self::wait(format!("the API server to accept a request ({other})")),
        }
    }
}

impl From<talos::Error> for Interrupt {
    fn from(error: talos::Error) -> Self {
        let is_our_credential = match &error {
            talos::Error::Config(_) | talos::Error::PermissionDenied(_) => true,
            talos::Error::Tls(cause) => cause.contains("client certificate"),
            _ => false,
        };
        match is_our_credential {
            true => Self::Paused(format!("a Talos credential that works ({error})")),
            false => Self::wait(format!("{SILENCE} ({error})")),
        }
    }
}

impl NodeState {
    pub(super) fn talos(&self) -> Tick<&str> {
        self.address.as_deref().ok_or_else(|| Interrupt::wait(format!("{} to report an address", self.name)))
    }
}

/// A reason to withdraw a step that no rule gave.
pub fn finding(object: &str, step: &StepInFlight, message: &str) -> Finding {
    let source = Position::new(object, 0, 0);
    Finding::new(object, Effect::Unknown, vec![step.node.clone()], message.to_owned(), source)
}

impl Machine {
    pub(super) fn is_running(&self) -> bool {
        self.stage == "running"
    }

    pub(super) fn require_running(&self) -> Tick {
        match self.is_running() {
            true => Ok(()),
            false => Err(Interrupt::wait(format!("Talos to be running (it is {})", self.stage))),
        }
    }
}
