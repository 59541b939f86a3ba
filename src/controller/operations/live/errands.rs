//! What the leader does beside its decisions: the Job and the silences that the journal asks for, and asking tuppr.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Latest, Operations, Wanted};
use crate::api::HeldSilence;
use crate::controller::lease::{Leadership, Term};
use crate::controller::operations::alertmanager::Alertmanager;
use crate::controller::operations::jobs::Jobs;
use crate::controller::operations::tuppr;
use crate::controller::ports::Observer;

const TUPPR_POLL: Duration = Duration::from_secs(2);
const RENEWAL: Duration = Duration::from_secs(60);
const SILENCE_RETRY: Duration = Duration::from_secs(5);

impl Operations {
    pub(super) async fn serve(
        self: Arc<Self>,
        mut leadership: Leadership,
        jobs: Jobs,
        alertmanager: Option<Alertmanager>,
    ) {
        while let Some(term) = leadership.next_term().await {
            self.latest.send_modify(|latest| latest.leading = true);
            let silences = alertmanager.as_ref().map(|alertmanager| self.hold_silences(alertmanager, &term));
            let silences = futures::future::OptionFuture::from(silences);
            tokio::select! {
                biased;
                () = term.ended() => {}
                _ = async { tokio::join!(self.run_jobs(&jobs, &term), silences, self.await_tuppr()) } => {}
            }
            self.wanted.send_replace(None);
            self.latest.send_replace(Latest::default());
        }
    }

    async fn run_jobs(&self, jobs: &Jobs, term: &Term) {
        let mut wanted = self.wanted.subscribe();
        let job_of = |wanted: &Option<Wanted>| wanted.as_ref().and_then(|wanted| wanted.job.clone());
        while let Ok(Some(job)) = wanted.wait_for(|it| job_of(it).is_some()).await.map(|it| job_of(&it)) {
            let work = async {
                let report = |state| self.see(|around| around.job = Some((job.name.clone(), state)));
                jobs.carry_out(&job, term, report).await;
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
        let mut wanted = self.wanted.subscribe();
        // Those that may be live. A new run's journal no longer names the last one's.
        let (mut known, mut before) = (BTreeSet::new(), Vec::new());
        loop {
            let silences = wanted.borrow_and_update().iter().flat_map(|it| it.silences.clone()).collect::<Vec<_>>();
            let now = self.now();
            let news = silences.iter().filter(|silence| !before.contains(*silence) && now < silence.until);
            known.extend(news.map(|silence| silence.key.clone()));
            let held: Vec<_> = silences.iter().filter(|silence| silence.released_at.is_none()).collect();
            let mut pause = RENEWAL;
            if !known.is_empty() {
                let troubles = alertmanager.sync(&known, &held, term).await;
                // One that cannot be expired is tried again for as long as the journal names it, and then lapses.
                let is_owed =
                    |it: &HeldSilence| it.released_at.is_none() || (troubles.contains_key(&it.key) && now < it.until);
                known.retain(|key| silences.iter().any(|silence| silence.key == *key && is_owed(silence)));
                pause = if troubles.is_empty() { RENEWAL } else { SILENCE_RETRY };
                self.see(|around| around.silence_troubles = Some(troubles));
            }
            before = silences;
            timeout(pause, wanted.changed()).await.ok();
        }
    }

    async fn await_tuppr(&self) {
        let mut surroundings = self.surroundings.subscribe();
        while surroundings.wait_for(|around| around.tuppr.is_some()).await.is_ok() {
            sleep(TUPPR_POLL).await;
            self.ask_tuppr().await;
        }
    }

    pub(super) async fn ask_tuppr(&self) {
        let _turn = self.asking_tuppr.lock().await;
        let answer = tuppr::ask(&self.requests).await;
        self.see(|around| around.tuppr = answer);
    }
}
