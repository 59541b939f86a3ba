//! Runs what users' documents can make slow away from the async tasks, and tells when something is stuck.

mod watchdog;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

pub use self::watchdog::Watchdog;

/// A thread cannot be stopped, so past this only a restart helps.
const LONGEST_EVALUATION: Duration = Duration::from_secs(5 * 60);

pub type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Evaluator {
    start: Arc<dyn Fn(Job) + Send + Sync>,
    /// Watches every evaluation.
    pub watchdog: Watchdog,
}

impl Evaluator {
    /// `start` runs a job, now or later.
    pub fn new(start: impl Fn(Job) + Send + Sync + 'static) -> Self {
        Self { start: Arc::new(start), watchdog: Watchdog::default() }
    }

    /// Each evaluation gets a thread, so the kernel shares even one core between it and the tasks.
    pub fn on_threads() -> Self {
        Self::new(|job| drop(tokio::task::spawn_blocking(job)))
    }

    /// For tests that must be deterministic.
    #[cfg(test)]
    pub fn inline() -> Self {
        Self::new(|job| job())
    }

    /// `what` names it to people, such as "a decision". It runs to its end even if this future is dropped.
    pub async fn run<T: Send + 'static>(&self, what: &'static str, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.catch(what, work).await.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// As `run`, for a caller that outlives a panic.
    pub async fn catch<T: Send + 'static>(
        &self,
        what: &'static str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> std::thread::Result<T> {
        let (watch, (sender, result)) = (self.watchdog.watch(what, LONGEST_EVALUATION), oneshot::channel());
        (self.start)(Box::new(move || {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            drop(watch);
            sender.send(outcome).ok();
        }));
        match result.await {
            Ok(outcome) => outcome,
            // The runtime is shutting down, and has dropped the job.
            Err(_) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::FutureExt;

    use super::*;

    /// The runtime has one thread, so this would hang if the evaluation ran on it.
    #[tokio::test]
    async fn tasks_go_on_beside_an_evaluation() {
        let (evaluator, (sender, gate)) = (Evaluator::on_threads(), mpsc::channel());
        let evaluation = evaluator.run("a test", move || gate.recv_timeout(Duration::from_secs(60)));
        let task = tokio::spawn(async move { sender.send(7) });
        assert_eq!(evaluation.await, Ok(7));
        task.await.unwrap().unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn an_evaluation_is_watched_to_its_end_even_if_nobody_waits_for_it() {
        let (sender, jobs) = mpsc::channel();
        let evaluator = Evaluator::new(move |job| sender.send(job).unwrap());
        assert_eq!(evaluator.run("a decision", || ()).now_or_never(), None);
        tokio::time::advance(LONGEST_EVALUATION).await;
        assert_eq!(evaluator.watchdog.stuck(), None);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(evaluator.watchdog.stuck().unwrap(), "a decision has been stuck for over 5 minutes");
        jobs.recv().unwrap()();
        assert_eq!(evaluator.watchdog.stuck(), None);
    }

    #[tokio::test]
    async fn a_panic_comes_back_to_the_caller() {
        let panic = Evaluator::on_threads().catch("a test", || panic!("it broke")).await.unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"it broke"));
    }
}
