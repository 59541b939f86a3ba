//! What a plan is made from: the paths and facts on the command line, or else the clusters of a fleet.

use super::base::{BaseArgs, Checkout};
use super::dry_run::{Read, Ready, fact_requests};
use super::facts::FactsArgs;
use super::fleet::{Fleet, FleetArgs, Member, PlannedCluster, plan_in_order};
use super::gathered::GatherError;
use super::inputs::InputArgs;
use crate::api::Diagnostic;
use crate::load::Root;
use crate::plan::Options;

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

pub struct PlannedFleet {
    /// Those that were asked for, without others that they follow.
    pub clusters: Vec<PlannedCluster>,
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
    pub fn prepare_one(&self, options: &Options) -> Result<Ready, Vec<Diagnostic>> {
        let Some(fleet) = self.fleet()? else { return self.read_paths().prepare(Default::default(), options) };
        let planned = fleet.only().and_then(|_| self.plan_fleet(&fleet, options)).map_err(|error| vec![error]);
        Ok(planned?.clusters.remove(0).outcome?.ready)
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

    pub fn plan_fleet(&self, fleet: &Fleet, options: &Options) -> Result<PlannedFleet, Diagnostic> {
        if self.facts.names_one_cluster() {
            fleet.only()?;
        }
        let checkout = self.base.check_out(Root::of_work_tree(fleet.head.root.folder()))?;
        let base = checkout.as_ref().map(|checkout| fleet.head.at(&checkout.root));
        let of_others = FactsArgs { facts: None, cluster: self.facts.cluster.only_files() };
        let read = |member: &Member, is_meant| {
            fleet.read(member, base.as_ref(), &self.inputs, if is_meant { &self.facts } else { &of_others }, self.live)
        };
        let read = fleet.with_followed(read, |(it, _)| it.head.program.iter().chain(it.base_program()).collect());
        let (mut clusters, reached): (Vec<_>, Vec<_>) =
            read.into_iter().map(|(member, (read, reached))| ((member, read), reached)).unzip();
        let mut warnings = fleet.unreached(clusters.iter().map(|(_, read)| &read.head), reached);
        let removed = base.map_or_else(Vec::new, |base| fleet.removed_since(&base));
        warnings.extend(removed.iter().map(|name| fleet.removal_warning(name)));
        fleet.refuse_shared_ids(&mut clusters);
        let mut clusters = plan_in_order(clusters, &fleet.names(), options);
        clusters.truncate(fleet.members.len());
        Ok(PlannedFleet { clusters, warnings, removed })
    }
}
