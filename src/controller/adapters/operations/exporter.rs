//! Gathers the values for one scrape.

use std::sync::Arc;

use super::metrics::{self, Counters, Gauges};
use crate::controller::adapters::cluster::ExternalTracker;
use crate::controller::model::summary::Summary;
use crate::controller::ports::Published;
use crate::talos;

pub struct Exporter {
    pub counters: Counters,
    pub talos: talos::Client,
    pub published: Published,
    pub external: Arc<ExternalTracker>,
}

impl Exporter {
    pub fn metrics(&self) -> Result<String, std::fmt::Error> {
        let (external, wanted) = (self.external.current(), self.published.wanted.borrow().clone());
        let held = wanted.iter().flat_map(|it| &it.silences).filter(|silence| silence.released_at.is_none());
        let summary = Some(self.published.summary.borrow().clone()).filter(|summary| summary.leading);
        let Summary { leading, decided_at, subjects, failures, warnings, audits } = summary.unwrap_or_default();
        let gauges = Gauges {
            observing: external.observing,
            leading,
            credential_expiry: self.talos.identity().ok().map(|identity| identity.expires),
            decided_at,
            subjects: &subjects,
            failures,
            warnings,
            audits,
            failing_silences: held.filter(|silence| external.error_of(silence).is_some()).count(),
        };
        metrics::render(&self.counters, &gauges)
    }
}
