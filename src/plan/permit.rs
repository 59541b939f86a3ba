//! Permission to change one node. The planner makes one, the journal gives it back, and every function that changes a node
//! takes one.

use std::sync::Arc;

use chrono::TimeDelta;

use super::PlanImages;
use crate::api::{OpenPass, StepInFlight, Version};

#[derive(Clone, Debug)]
pub struct Permit {
    grant: Grant,
}

/// What a permit allows, and what the journal must keep of it.
#[derive(Clone, Debug)]
pub struct Grant {
    pub step: StepInFlight,
    /// The version that the node is to end at.
    pub target: Version,
    /// The installer image of a Talos step.
    pub image: Option<String>,
    /// It needs the upgrade call that passes `machine.install.extraKernelArgs` to the installer.
    pub passes_kernel_args: bool,
    /// It ends by writing that image into the machine config.
    pub records_image: bool,
    pub drains: bool,
    pub moves_followers: bool,
    pub approved: bool,
    /// The value of the annotation `approved` that covers the step. Empty for one that is resumed.
    pub approval: String,
    /// The ids that waivers lifted for it, with their reasons.
    pub waivers: Vec<(String, String)>,
    pub pass: OpenPass,
    /// The nodes of the pass that are yet to start, and the images that may be pulled to them in advance.
    pub pass_images: Arc<[(String, String)]>,
    /// What the whole of the plan needs. The journal does not keep them.
    pub plan_images: Option<PlanImages>,
    /// How long its stage soaks.
    pub soak: Option<TimeDelta>,
    /// The budgets that go on counting the node after the step, and for how long.
    pub cooldowns: Vec<(String, TimeDelta)>,
}

impl Permit {
    pub(super) fn new(grant: Grant) -> Self {
        Self { grant }
    }

    pub(super) fn set_plan_images(&mut self, images: PlanImages) {
        self.grant.plan_images = Some(images);
    }

    pub(super) fn already_drained(mut self) -> Self {
        self.grant.step.already_drained = true;
        self
    }

    /// The permit of a step that the journal holds, to carry it on after a restart.
    pub fn resume(run: &crate::api::RunFacts, grant: Grant) -> Option<Self> {
        run.in_flight.contains(&grant.step).then_some(Self { grant })
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }
}
