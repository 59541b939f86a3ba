//! Keeps the `ExternalState` that every view gets, and wakes the leader when it changes.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify, watch};

use super::tuppr;
use crate::controller::model::external::ExternalState;
use crate::kubernetes::Client;

const TUPPR_POLL: Duration = Duration::from_secs(2);

pub struct ExternalTracker {
    state: watch::Sender<ExternalState>,
    changed: Arc<Notify>,
    client: Client,
    /// Keeps an older answer from replacing a newer one.
    asking_tuppr: Mutex<()>,
}

impl ExternalTracker {
    pub(super) fn new(state: ExternalState, changed: Arc<Notify>, client: Client) -> Self {
        Self { state: watch::Sender::new(state), changed, client, asking_tuppr: Mutex::default() }
    }

    pub fn current(&self) -> ExternalState {
        self.state.borrow().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut ExternalState)) {
        let changed = self.state.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            *state != before
        });
        if changed {
            self.changed.notify_one();
        }
    }

    pub(super) async fn ask_tuppr(&self) {
        let _turn = self.asking_tuppr.lock().await;
        let answer = tuppr::ask(&self.client).await;
        self.update(|state| state.tuppr = answer);
    }

    /// Asks again for as long as tuppr holds every start. Never ends.
    pub async fn poll_tuppr(&self) {
        let mut state = self.state.subscribe();
        while state.wait_for(|state| state.tuppr.is_some()).await.is_ok() {
            tokio::time::sleep(TUPPR_POLL).await;
            self.ask_tuppr().await;
        }
    }
}
