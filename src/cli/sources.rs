//! What a plan is made from: the paths and facts on the command line, or else the clusters of a fleet.

use super::base::{BaseArgs, Checkout};
use super::dry_run::{Read, fact_requests};
use super::facts::FactsArgs;
use super::fleet::{Fleet, FleetArgs, Member};
use super::gathered::GatherError;
use super::inputs::InputArgs;
use super::parallel::in_parallel;
use crate::api::Diagnostic;
use crate::load::Root;

#[derive(clap::Args)]
pub struct Sources {
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    facts: FactsArgs,
    /// Read each cluster that has a context, and not its file of facts
    #[arg(long, conflicts_with_all = ["paths", "facts"], help_heading = "Fleet")]
    live: bool,
    #[command(flatten)]
    base: BaseArgs,
}

pub struct ReadFleet {
    pub name: String,
    pub clusters: Vec<(Member, Read)>,
    /// About no one cluster.
    pub warnings: Vec<Diagnostic>,
    /// Clusters that only the base has.
    pub removed: Vec<String>,
}

impl Sources {
    /// None if there is a PATH.
    pub fn fleet(&self) -> Result<Option<Fleet>, Vec<Diagnostic>> {
        self.fleet.open_unless_paths(&self.inputs)
    }

    /// The one cluster that the arguments name.
    pub fn read_one(&self) -> Read {
        let read = self.fleet().and_then(|fleet| match fleet {
            Some(fleet) => {
                fleet.only().map_err(|error| vec![error])?;
                Ok(self.read_fleet(&fleet).map_err(|error| vec![error])?.clusters.remove(0).1)
            }
            None => Ok(self.read_paths()),
        });
        read.unwrap_or_else(Read::invalid)
    }

    pub fn read_paths(&self) -> Read {
        let checkout = match self.base.check_out(Root::of_work_tree(".".as_ref())) {
            Ok(checkout) => checkout,
            Err(error) => return Read::invalid(vec![error]),
        };
        if let Some(Checkout { work_tree, .. }) = &checkout
            && let errors @ [_, ..] = &self.inputs.links_out_of(work_tree, self.facts.facts.as_ref())[..]
        {
            return Read::invalid(errors.to_vec());
        }
        let (given, _) = self.inputs.variables();
        let (head, read) = self.facts.gather_beside(given, || self.inputs.compile());
        let base = match &checkout {
            _ if head.program.is_none() => None,
            Some(checkout) => Some(self.inputs.compile_at(checkout)),
            None if self.base.base.is_empty() => None,
            None => Some(self.inputs.compile_base(&self.base.base, &self.base.base_var_file)),
        };
        let mut facts = read.unwrap_or_else(|| match head.program.is_some() || self.facts.facts.is_some() {
            true => self.facts.gather(&fact_requests(&head, base.as_ref()), given),
            // A file's mistakes belong in the same list, but a cluster is not asked for a plan that cannot be made.
            false => Err(GatherError::Invalid(Vec::new())),
        });
        if let Ok(gathered) = &mut facts {
            self.facts.take_versions_from(checkout.as_ref().map(|it| (&it.work_tree, &it.root)), given, gathered);
        }
        Read { head, base, facts, assume_base: self.base.assume_base, changes: Vec::new() }
    }

    pub fn read_fleet(&self, fleet: &Fleet) -> Result<ReadFleet, Diagnostic> {
        if self.facts.names_one_cluster() {
            fleet.only()?;
        }
        let checkout = self.base.check_out(Root::of_work_tree(fleet.head.root.folder()))?;
        let base = checkout.as_ref().map(|checkout| fleet.head.at(&checkout.root));
        let read = in_parallel(&fleet.members, |member| {
            fleet.read(member, base.as_ref(), &self.inputs, &self.facts, self.live)
        });
        let (reads, reached): (Vec<_>, Vec<_>) = read.into_iter().unzip();
        let mut warnings = fleet.unreached(reads.iter().map(|read| &read.head), reached);
        let removed = base.map_or_else(Vec::new, |base| fleet.removed_since(&base));
        warnings.extend(removed.iter().map(|name| fleet.removal_warning(name)));
        let mut clusters: Vec<_> = fleet.members.iter().cloned().zip(reads).collect();
        fleet.refuse_shared_ids(&mut clusters);
        Ok(ReadFleet { name: fleet.head.document.name.clone(), clusters, warnings, removed })
    }
}
