//! One job for each cluster, on all cores.

use std::panic::resume_unwind;
use std::sync::{LazyLock, Mutex};
use std::thread;

use crate::threads::STACK;

/// The results are in the order of the items.
pub fn in_parallel<I, R>(items: I, job: impl Fn(I::Item) -> R + Sync) -> Vec<R>
where
    I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
    R: Send,
{
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    on_threads(*CORES, items, job)
}

/// The same on so many threads, for jobs that wait for the network.
pub fn on_threads<I, R>(most: usize, items: I, job: impl Fn(I::Item) -> R + Sync) -> Vec<R>
where
    I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
    R: Send,
{
    let items = items.into_iter().enumerate();
    let workers = most.min(items.len());
    let queue = Mutex::new(items);
    let next = || queue.lock().expect("no job runs under the lock").next();
    let work = || std::iter::from_fn(next).map(|(index, item)| (index, job(item))).collect::<Vec<_>>();
    let mut results = thread::scope(|threads| {
        let spawn = |_| thread::Builder::new().stack_size(STACK).spawn_scoped(threads, work).ok();
        let others: Vec<_> = (1..workers).filter_map(spawn).collect();
        let mut results = work();
        results.extend(others.into_iter().flat_map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic))));
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
