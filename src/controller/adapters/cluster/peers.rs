//! The clusters that the policies follow, each with its watch.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;
use tokio::sync::Notify;

use super::lease::ClusterLease;
use super::peer::ClusterPeer;
use crate::api::{Evidence, Peers};
use crate::controller::runtime::peer::{PeerAnswer, PeerWatch};
use crate::kubernetes::Client;
use crate::policy::Program;

const NO_KUBECONFIG: &str = "the controller has no --peers-kubeconfig";
const NO_FLAGS: &str = "the controller has no --peers-kubeconfig. If this is that cluster, say so with --cluster-name";

#[derive(Clone)]
pub struct PeerSettings {
    pub kubeconfig: Option<PathBuf>,
    pub own_name: Option<String>,
    /// Where this cluster's Lease is.
    pub namespace: String,
}

pub struct PeerTracker {
    settings: PeerSettings,
    client: Client,
    changed: Arc<Notify>,
    watches: Mutex<BTreeMap<String, Arc<PeerWatch>>>,
}

impl PeerTracker {
    pub fn new(settings: PeerSettings, client: Client, changed: Arc<Notify>) -> Self {
        Self { settings, client, changed, watches: Mutex::default() }
    }

    /// From now on it watches those that `program` follows, and no others.
    pub async fn latest(&self, program: &Program) -> Peers {
        let own_name = self.settings.own_name.clone();
        let names = program.followed(None).into_iter().filter(|_| !program.upgrades.is_empty());
        let Some(kubeconfig) = &self.settings.kubeconfig else {
            let cause = if own_name.is_some() { NO_KUBECONFIG } else { NO_FLAGS };
            let evidence = names.map(|name| (name.to_owned(), Arc::new(Evidence::unknown(cause))));
            return Peers { own_name, evidence: evidence.collect() };
        };
        let watches = self.replace_watches(|before| {
            let start = |name| {
                let own_lease = ClusterLease::new(self.client.clone(), &self.settings.namespace);
                let reader = ClusterPeer::new(kubeconfig.clone(), name, own_lease);
                Arc::new(PeerWatch::start(Box::new(reader), self.changed.clone()))
            };
            names.map(|name| (name.to_owned(), before.get(name).cloned().unwrap_or_else(|| start(name)))).collect()
        });
        let answers = join_all(watches.iter().map(async |(name, watch)| (name.clone(), watch.latest().await))).await;
        peers_of(own_name, &answers)
    }

    pub async fn refresh(&self) {
        let watches = self.replace_watches(Clone::clone);
        join_all(watches.values().map(|watch| watch.refresh())).await;
    }

    fn replace_watches(
        &self,
        next: impl FnOnce(&BTreeMap<String, Arc<PeerWatch>>) -> BTreeMap<String, Arc<PeerWatch>>,
    ) -> BTreeMap<String, Arc<PeerWatch>> {
        let mut watches = self.watches.lock().unwrap_or_else(PoisonError::into_inner);
        *watches = next(&watches);
        watches.clone()
    }
}

fn peers_of(own_name: Option<String>, answers: &[(String, PeerAnswer)]) -> Peers {
    // A cluster that was given another's name would not wait for that one.
    let is_misnamed = answers.iter().any(|(name, answer)| own_name.as_ref() == Some(name) && answer.id.is_some());
    let evidence = |(name, answer): &(String, PeerAnswer)| {
        let twin = answers.iter().find(|(other, it)| other != name && it.id.is_some() && it.id == answer.id);
        let cause = match (twin, &answer.evidence) {
            _ if own_name.as_ref() == Some(name) => {
                format!(
                    "--cluster-name says that this is {name}, but that context in --peers-kubeconfig is another cluster"
                )
            }
            (Some((twin, _)), _) => {
                format!("{name} and {twin} are one cluster in --peers-kubeconfig. Correct a context")
            }
            (None, Err(error)) => error.to_string(),
            (None, Ok(evidence)) => return (name.clone(), evidence.clone()),
        };
        (name.clone(), Arc::new(Evidence::unknown(cause)))
    };
    Peers { evidence: answers.iter().map(evidence).collect(), own_name: own_name.filter(|_| !is_misnamed) }
}
