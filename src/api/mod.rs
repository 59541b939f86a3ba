//! The documents that people write and the cluster stores.
//!
//! Doc comments on fields become `kubectl explain` and editor text. Versions, durations and expressions in specs stay
//! text here: `policy` parses them, so that it can report every mistake at once.

mod catalog;
mod cluster_facts;
mod declared;
mod diagnostic;
mod document;
mod fact;
mod fleet;
mod goal;
pub mod kubernetes;
mod labels;
mod limits;
mod per_kind;
mod policy;
mod policy_test;
mod progress;
mod promotion;
mod protected_pods;
mod query;
mod requested;
mod run;
mod run_facts;
mod run_hooks;
mod run_watch;
pub mod schema;
mod selector;
mod source;
mod status;
pub mod time;
mod tuppr;
mod upgrade;
mod version;

pub use catalog::*;
pub use cluster_facts::*;
pub use declared::*;
pub use diagnostic::*;
pub use document::*;
pub use fact::*;
pub use fleet::*;
pub use goal::Goal;
pub use labels::Labels;
pub use limits::*;
pub use per_kind::PerKind;
pub use policy::*;
pub use policy_test::*;
pub use progress::*;
pub use promotion::*;
pub use protected_pods::*;
pub use query::*;
pub use requested::*;
pub use run::*;
pub use run_facts::*;
pub use run_hooks::*;
pub use run_watch::*;
use selector::selects_objects;
pub use selector::*;
pub use source::*;
pub use status::*;
pub use upgrade::*;
pub use version::*;

pub const GROUP: &str = "talgate.dev";
pub const API_VERSION: &str = "talgate.dev/v1alpha1";
pub const TUPPR_GROUP: &str = "tuppr.home-operations.com";

/// Labels or annotations.
pub type StringMap = std::collections::BTreeMap<String, String>;

/// The annotation `name` under our prefix, or else under tuppr's.
pub fn annotation<'a>(annotations: &'a StringMap, name: &str) -> Option<&'a str> {
    annotation_keys(name).find_map(|key| annotations.get(&key)).map(String::as_str)
}

/// What suspends an upgrade.
pub enum Suspension {
    Field,
    Annotation,
}

impl Suspension {
    /// As in tuppr, the annotation counts whatever its value.
    pub fn of(field: bool, annotations: &StringMap) -> Option<Self> {
        field.then_some(Self::Field).or(annotation(annotations, "suspend").map(|_| Self::Annotation))
    }
}

fn annotation_keys(name: &str) -> impl Iterator<Item = String> {
    [GROUP, TUPPR_GROUP].into_iter().map(move |group| [group, "/", name].concat())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
