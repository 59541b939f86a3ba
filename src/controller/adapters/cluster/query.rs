//! Keeps the answer to one query current.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::Fact;
use crate::api::time::Time;
use crate::facts::{FactAnswer, Observation, Samples};
use crate::prometheus::Prometheus;
use crate::web::DEADLINE;

const PERIOD: Duration = Duration::from_secs(10);
/// Only a process that has stood still has an answer as old as this.
const OUTDATED: Duration = Duration::from_secs(PERIOD.as_secs() + DEADLINE.as_secs() + 5);

/// It stops asking when it is dropped.
pub struct QueryWatch {
    shared: Arc<Shared>,
    _polling: DropGuard,
}

struct Shared {
    promql: String,
    prometheus: Prometheus,
    latest: watch::Sender<Option<Answer>>,
    changed: Arc<Notify>,
}

#[derive(Clone)]
struct Answer {
    asked: Instant,
    seen_at: Time,
    samples: Fact<Samples>,
}

impl QueryWatch {
    pub fn start(promql: &str, prometheus: &Prometheus, changed: Arc<Notify>) -> Self {
        let (promql, prometheus, latest) = (promql.to_owned(), prometheus.clone(), watch::Sender::new(None));
        let (shared, stop) = (Arc::new(Shared { promql, prometheus, latest, changed }), CancellationToken::new());
        let polled = shared.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                let next = Instant::now() + PERIOD;
                polled.ask().await;
                sleep_until(next).await;
            }
        }));
        Self { shared, _polling: stop.drop_guard() }
    }

    /// It waits only for the first answer.
    pub async fn latest(&self) -> Observation {
        let answer = self.shared.latest.subscribe().wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        let (seen_at, samples) = match answer.filter(|answer| answer.asked.elapsed() < OUTDATED) {
            Some(answer) => (answer.seen_at, answer.samples),
            None => (Utc::now(), Fact::unknown("Prometheus's last answer is out of date")),
        };
        Observation { seen_at, answer: FactAnswer::Query(self.shared.promql.clone(), samples) }
    }

    /// A failure is an unknown fact, so it holds only what reads it.
    pub async fn refresh(&self) {
        self.shared.ask().await;
    }
}

impl Shared {
    async fn ask(&self) {
        let (asked, seen_at) = (Instant::now(), Utc::now());
        let samples = self.prometheus.query(&self.promql).await;
        self.latest.send_modify(|latest| {
            // A slow answer must not replace a newer one.
            if latest.as_ref().is_none_or(|it| it.asked <= asked) {
                if latest.as_ref().is_none_or(|it| it.samples != samples || it.asked.elapsed() >= OUTDATED) {
                    self.changed.notify_one();
                }
                *latest = Some(Answer { asked, seen_at, samples });
            }
        });
    }
}
