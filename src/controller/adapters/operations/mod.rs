//! What runs beside the leader: hooks' Jobs, silences, notifications, metrics and probes.

mod alertmanager;
mod background;
#[cfg(test)]
mod compatibility;
mod exporter;
mod job_manifest;
mod jobs;
mod metrics;
mod notifications;
mod notify;
mod server;

use std::sync::Arc;

use tokio::net::TcpListener;

use self::alertmanager::Alertmanager;
use self::background::Background;
use self::exporter::Exporter;
use self::jobs::Jobs;
use self::metrics::Counters;
use self::notifications::Notifications;
use self::notify::Notifier;
use super::cluster::ExternalTracker;
use crate::controller::model::external::ExternalState;
use crate::controller::ports::{Announcer, Published};
use crate::controller::runtime::lease::Leadership;
use crate::kubernetes::Client;
use crate::talos;
use crate::web::SecretUrl;

pub use self::server::Probes;

pub struct OperationsSettings {
    pub observe: bool,
    pub metrics: Option<TcpListener>,
    pub alertmanager: Option<SecretUrl>,
    /// The name of a Secret in the controller's namespace.
    pub notify_secret: Option<String>,
}

/// The parts of the controller that they use.
pub struct Operations {
    pub client: Client,
    pub namespace: String,
    pub talos: talos::Client,
    pub published: Published,
    pub external: Arc<ExternalTracker>,
    pub leadership: Leadership,
    pub probes: Probes,
}

impl OperationsSettings {
    /// Before anything has been seen.
    pub fn external_state(&self) -> ExternalState {
        let silence_errors = self.alertmanager.is_some().then(Default::default);
        ExternalState { observing: self.observe, silence_errors, ..ExternalState::default() }
    }
}

impl Operations {
    /// Gives those that want the leader's notices. The tasks last as long as the runtime, so that the probes answer
    /// through a shutdown.
    pub fn start(self, settings: OperationsSettings) -> Vec<Arc<dyn Announcer>> {
        let Self { client, namespace, talos, published, external, leadership, probes } = self;
        let counters = Counters::new();
        let mut announcers: Vec<Arc<dyn Announcer>> = vec![Arc::new(counters.clone())];
        if let Some(secret) = settings.notify_secret {
            let (client, namespace, counters) = (client.clone(), namespace.clone(), counters.clone());
            announcers.push(Arc::new(Notifications::start(Notifier { client, namespace, secret, counters })));
        }
        if let Some(listener) = settings.metrics {
            let exporter = Exporter { counters, talos, published: published.clone(), external: external.clone() };
            tokio::spawn(server::serve(listener, Arc::new(exporter), probes));
        }
        let (jobs, alertmanager) = (Jobs::new(&client, namespace), settings.alertmanager.map(Alertmanager));
        tokio::spawn(Background { published, external, jobs, alertmanager }.serve(leadership));
        announcers
    }
}
