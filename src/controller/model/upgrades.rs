//! Finds an upgrade by its `Kind/name`, as the journal has it.

use super::view::View;
use crate::api::{OfUpgrade, document_id};
use crate::plan::{Plan, Wave};
use crate::policy::Upgrade;

pub fn id_of(upgrade: &Upgrade) -> String {
    document_id(upgrade.kind(), &upgrade.name)
}

/// None if it is deleted, or the documents do not compile.
pub fn find_upgrade<'a>(view: &'a View, id: &str) -> Option<&'a Upgrade> {
    view.program.iter().flat_map(|program| &program.upgrades).find(|upgrade| id_of(upgrade) == id)
}

pub fn is_suspended(view: &View, id: &str) -> bool {
    find_upgrade(view, id).is_some_and(|upgrade| upgrade.suspension.is_some())
}

/// The first wave that has a step of the upgrade.
pub fn next_wave<'a>(plan: &'a Plan, id: &str) -> Option<&'a Wave> {
    plan.waves.iter().find(|wave| wave.steps.iter().any(|step| step.upgrade_id() == id))
}
