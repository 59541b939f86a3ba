//! How a process reads the cluster that its own follows.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::replica::{LEASE, Process, lasts};
use super::world::World;
use crate::api::time::Time;
use crate::controller::ports::{PeerError, PeerLease, PeerReader, PeerReading};

pub struct Staging {
    pub world: World,
    pub reader: Process,
}

#[tonic::async_trait]
impl PeerReader for Staging {
    async fn read(&self) -> Result<PeerReading, PeerError> {
        self.reader.awake().await;
        let (hangs, latency) = {
            let random = &mut self.reader.world.state().random;
            (random.bool(), Duration::from_millis(random.u64(1..80)))
        };
        let reading = {
            let state = self.world.state();
            let held = state.lease.as_ref().filter(|(lease, _)| lease.holder.is_some());
            let lease =
                held.map(|_| PeerLease { uid: "staging".into(), renewed_at: state.lease_written, duration: LEASE });
            let is_reached = state.serves_api() && !lasts(self.reader.replica.troubles().cut_off);
            is_reached.then(|| PeerReading { lease, upgrades: state.shelf.documents.subjects.clone() })
        };
        if reading.is_none() && hangs {
            self.reader.replica.troubles().delayed = Some(Instant::now());
            pending::<()>().await;
        }
        sleep(latency).await;
        self.reader.awake().await;
        reading.ok_or_else(|| PeerError::Unreadable("it cannot be read: connection refused".into()))
    }

    fn now(&self) -> Time {
        self.reader.world.state().now()
    }
}
