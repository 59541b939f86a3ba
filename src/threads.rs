//! A second core, where there is one.

use std::panic::resume_unwind;
use std::thread;

/// As the main thread has: parsing CEL takes much of it.
pub const STACK: usize = 8 << 20;

/// For work that someone will do anyway, if no thread is to be had. Nothing waits for its end.
pub fn in_background(work: fn()) {
    thread::Builder::new().stack_size(STACK).spawn(on_another_core(work)).ok();
    thread::yield_now();
}

/// Does `there` on another thread while `here` runs, or after it if no thread is to be had.
pub fn join<A, B: Send>(here: impl FnOnce() -> A, there: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|threads| {
        let other = thread::Builder::new().stack_size(STACK).spawn_scoped(threads, on_another_core(&there));
        thread::yield_now();
        (here(), other.map_or_else(|_| there(), |other| other.join().unwrap_or_else(|panic| resume_unwind(panic))))
    })
}

/// The same, but on this thread unless the work `is_large`.
pub fn join_if<A, B: Send>(is_large: bool, here: impl FnOnce() -> A, there: impl Fn() -> B + Sync) -> (A, B) {
    if is_large { join(here, there) } else { (here(), there()) }
}

/// Some virtual machines' kernels leave a new thread on its parent's core for milliseconds, which is as long as these jobs
/// take. So the parent yields, and the thread moves. It is not pinned, and stays where it is if it may not move.
#[cfg(target_os = "linux")]
fn on_another_core<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
    let parent = sched_getcpu();
    move || {
        if let Ok(all) = sched_getaffinity(None)
            && sched_getcpu() == parent
            && parent < CpuSet::MAX_CPU
        {
            let mut others = all;
            others.unset(parent);
            sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &all)).ok();
        }
        work()
    }
}

#[cfg(not(target_os = "linux"))]
fn on_another_core<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    work
}
