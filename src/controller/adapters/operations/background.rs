//! Makes the hook's Job and the silences match the stored journal, for as long as this replica leads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{SubsecRound, Utc};
use tokio::time::timeout;

use super::alertmanager::Alertmanager;
use super::jobs::Jobs;
use crate::api::HeldSilence;
use crate::controller::adapters::cluster::ExternalTracker;
use crate::controller::model::summary::Summary;
use crate::controller::ports::{Published, Wanted};
use crate::controller::runtime::lease::{Leadership, Term};

const RENEWAL: Duration = Duration::from_secs(60);
const SILENCE_RETRY: Duration = Duration::from_secs(5);

pub struct Background {
    pub published: Published,
    pub external: Arc<ExternalTracker>,
    pub jobs: Jobs,
    pub alertmanager: Option<Alertmanager>,
}

impl Background {
    pub async fn serve(self, mut leadership: Leadership) {
        while let Some(term) = leadership.next_term().await {
            self.published.summary.send_modify(|summary| summary.leading = true);
            let silences = self.alertmanager.as_ref().map(|alertmanager| self.hold_silences(alertmanager, &term));
            let silences = futures::future::OptionFuture::from(silences);
            tokio::select! {
                biased;
                () = term.ended() => {}
                _ = async { tokio::join!(self.run_jobs(&term), silences, self.external.poll_tuppr()) } => {}
            }
            self.published.wanted.send_replace(None);
            self.published.summary.send_replace(Summary::default());
        }
    }

    async fn run_jobs(&self, term: &Term) {
        let mut wanted = self.published.wanted.subscribe();
        let job_of = |wanted: &Option<Wanted>| wanted.as_ref().and_then(|wanted| wanted.job.clone());
        while let Ok(Some(job)) = wanted.wait_for(|it| job_of(it).is_some()).await.map(|it| job_of(&it)) {
            let work = async {
                let report = |state| self.external.update(|external| external.job = Some((job.name.clone(), state)));
                self.jobs.carry_out(&job, term, report).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                _ = async { wanted.wait_for(|it| job_of(it).is_none_or(|it| it.name != job.name)).await.is_ok() } => {}
                () = work => {}
            }
        }
    }

    async fn hold_silences(&self, alertmanager: &Alertmanager, term: &Term) {
        let mut wanted = self.published.wanted.subscribe();
        // Those that may be live. A new run's journal no longer names the last one's.
        let (mut known, mut before) = (BTreeSet::new(), Vec::new());
        loop {
            let silences = wanted.borrow_and_update().iter().flat_map(|it| it.silences.clone()).collect::<Vec<_>>();
            let now = Utc::now().trunc_subsecs(3);
            let news = silences.iter().filter(|silence| !before.contains(*silence) && now < silence.until);
            known.extend(news.map(|silence| silence.key.clone()));
            let held: Vec<_> = silences.iter().filter(|silence| silence.released_at.is_none()).collect();
            let mut pause = RENEWAL;
            if !known.is_empty() {
                let errors = alertmanager.sync(&known, &held, term).await;
                // One that cannot be expired is tried again for as long as the journal names it, and then lapses.
                let is_owed =
                    |it: &HeldSilence| it.released_at.is_none() || (errors.contains_key(&it.key) && now < it.until);
                known.retain(|key| silences.iter().any(|silence| silence.key == *key && is_owed(silence)));
                pause = if errors.is_empty() { RENEWAL } else { SILENCE_RETRY };
                let errors = errors.into_iter().map(|(key, error)| (key, error.to_string())).collect();
                self.external.update(|external| external.silence_errors = Some(errors));
            }
            before = silences;
            timeout(pause, wanted.changed()).await.ok();
        }
    }
}
