//! Seeds that are steered at what a plain draw seldom reaches: the documents that a branch needs, and only its faults.

use super::faults::Fault::{self, *};
use super::scenario::{Scenario, Size};
use super::wishes::{Kind, Otherwise, Wishes};

struct Aim {
    fits: fn(&Scenario) -> bool,
    faults: &'static [Fault],
}

/// Of the faults that a seed has drawn anyway, so many stay.
const OTHER_FAULTS: usize = 2;

const AIMS: [Aim; 6] = [
    // etcd fails between an install and its reboot.
    Aim {
        fits: |it| it.control_planes == 3 && it.talos.minor >= 13 && has(&it.wishes, Kind::Talos),
        faults: &[SickEtcd, SickEtcd, SickEtcd, PowerCut, DeadNode],
    },
    // A budget fills under a step.
    Aim {
        fits: |it| it.workers > 1 && it.wishes.policy.budget.is_some() && it.termination > 0,
        faults: &[FlappingNode, FlappingNode, PowerCut, NewBudget, NodeJoins],
    },
    // One step fails while another drains.
    Aim {
        fits: |it| it.workers > 1 && it.wishes.live().all(|it| it.parallelism.is_some()) && it.termination > 0,
        faults: &[FailingInstaller, RollbackOnBoot, SlowPods, LongJob, NodeLeaves],
    },
    // The second of two steps under one cordon is refused, or the route changes under them.
    Aim {
        fits: |it| it.workers > 0 && it.wishes.policy.drain_once,
        faults: &[Suspension, Uncordon, NewRule, NewFreeze, NewTarget, NewDrainOnce],
    },
    // A canary stays behind.
    Aim {
        fits: |it| {
            let policy = &it.wishes.policy;
            it.workers > 0 && policy.canary.is_some() && policy.rules.iter().any(|it| it.otherwise == Otherwise::Skip)
        },
        faults: &[NewWaiver, NewTarget, NewSelectors, NewStage, HighErrors],
    },
    // The followers' patches go astray.
    Aim {
        fits: |it| it.workers == 0 && has(&it.wishes, Kind::Kubernetes),
        faults: &[LateRequest, LostReply, Pause, CrashAfterRequest, NewRule, Suspension],
    },
];

fn has(wishes: &Wishes, kind: Kind) -> bool {
    wishes.live().any(|upgrade| upgrade.kind == kind)
}

pub fn scenario(seed: u64) -> Scenario {
    let Aim { fits, faults } = AIMS[seed as usize % AIMS.len()];
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draws = std::iter::repeat_with(|| Scenario::draw(random.u64(..), 0, Size::Small));
    let mut scenario = draws.find(fits).unwrap();
    random.shuffle(&mut scenario.faults);
    scenario.faults.truncate(OTHER_FAULTS);
    scenario.faults.extend(faults);
    scenario
}
