//! Reads another cluster's Lease and upgrades, through a context of the peers' kubeconfig.

use std::path::PathBuf;

use chrono::Utc;
use tokio::sync::Mutex;

use super::lease::{ClusterLease, held_lease, list_leases};
use super::runs::list_upgrades;
use crate::api::time::Time;
use crate::controller::ports::{PeerError, PeerReader, PeerReading};
use crate::kubernetes::{Client, Contexts, Error};

pub struct ClusterPeer {
    kubeconfig: PathBuf,
    context: String,
    own_lease: ClusterLease,
    /// None after a failure, so that a renewed credential is read.
    client: Mutex<Option<Client>>,
}

impl ClusterPeer {
    pub fn new(kubeconfig: PathBuf, context: &str, own_lease: ClusterLease) -> Self {
        Self { kubeconfig, context: context.to_owned(), own_lease, client: Mutex::default() }
    }

    async fn connect(&self) -> Result<Client, PeerError> {
        let connected = async { Contexts::read(Some(&self.kubeconfig))?.client(&self.context).await };
        connected.await.map_err(|cause| PeerError::Unreadable(format!("cannot use --peers-kubeconfig: {cause}")))
    }
}

#[tonic::async_trait]
impl PeerReader for ClusterPeer {
    async fn read(&self) -> Result<PeerReading, PeerError> {
        // It is put back only after an answer, which a read that is given up never gets.
        let kept = self.client.lock().await.take();
        let client = if let Some(client) = kept { client } else { self.connect().await? };
        let (leases, upgrades) = tokio::try_join!(list_leases(&client), list_upgrades(&client)).map_err(unreadable)?;
        *self.client.lock().await = Some(client);
        let own = self.own_lease.uid().await;
        let own =
            own.map_err(|error| PeerError::Unreadable(format!("cannot read this cluster's Lease: {}", error.brief())))?;
        if own.is_some() && leases.iter().any(|lease| lease.metadata.uid == own) {
            return Err(PeerError::Itself);
        }
        Ok(PeerReading { lease: held_lease(&leases), upgrades })
    }

    fn now(&self) -> Time {
        Utc::now()
    }
}

fn unreadable(error: Error) -> PeerError {
    PeerError::Unreadable(match (&error, error.status().map(|status| status.code)) {
        (_, Some(401)) => {
            "its API server refuses the credential in --peers-kubeconfig, which may have expired".to_owned()
        }
        (Error::Forbidden { .. }, _) => {
            "the credential in --peers-kubeconfig lacks the role talgate-peer there".to_owned()
        }
        (Error::NotFound(_), _) => "talgate is not installed there".to_owned(),
        _ => format!("it cannot be read: {}", error.brief()),
    })
}
