//! The images that the whole of a plan needs, so that they can be pulled before its first change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Plan;
use crate::api::{ClusterFacts, StepKind, Version};
use crate::policy::Program;

/// If one node is down, another can try.
const NODES_PER_IMAGE: usize = 3;

/// Each with the first few nodes that will need it.
pub type PlanImages = Arc<[(Image, Vec<String>)]>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Image {
    Installer(String),
    /// The API server and its followers. Their repositories are in the machine config, unless there is a mirror.
    ControlPlane {
        version: Version,
        mirror: Option<String>,
    },
    /// Control planes and workers often have configs of their own.
    Kubelet {
        version: Version,
        mirror: Option<String>,
        of_control_plane: bool,
    },
}

/// Of the steps in flight and those to come. Installers are left out where the upgrade turns `prePull` off.
pub fn plan_images(program: &Program, facts: &ClusterFacts, plan: &Plan) -> PlanImages {
    let control_planes: BTreeSet<_> =
        facts.nodes.iter().filter(|it| it.is_control_plane()).map(|it| &it.name).collect();
    let in_flight = plan.in_flight.iter().map(|step| (step.kind, &step.node, &*step.upgrade, &step.to, None));
    let planned = plan.steps().map(|step| (step.kind, &step.node, &*step.upgrade, &step.to, step.image.as_ref()));
    let mut images = BTreeMap::<_, Vec<_>>::new();
    for (kind, node, upgrade, to, installer) in in_flight.chain(planned) {
        let upgrade = program.find_upgrade(upgrade, kind).map(|index| &program.upgrades[index]);
        let Some(procedure) = upgrade.filter(|it| it.suspension.is_none()).map(|it| &it.procedure) else { continue };
        let (version, mirror) = (to.clone(), procedure.image_repository.clone());
        let image = match (kind, installer) {
            (StepKind::Talos, Some(installer)) if procedure.pre_pull => Image::Installer(installer.clone()),
            (StepKind::Talos, _) => continue,
            (StepKind::ControlPlane, _) => Image::ControlPlane { version, mirror },
            (StepKind::Kubelet, _) => {
                Image::Kubelet { version, mirror, of_control_plane: control_planes.contains(node) }
            }
        };
        let nodes = images.entry(image).or_default();
        if nodes.len() < NODES_PER_IMAGE && !nodes.contains(node) {
            nodes.push(node.clone());
        }
    }
    images.into_iter().collect()
}
