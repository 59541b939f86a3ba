//! A second core, where there is one.

use std::panic::resume_unwind;
use std::thread;

/// Does `there` on another thread while `here` runs, or after it if no thread is to be had.
pub fn join<A, B: Send>(here: impl FnOnce() -> A, there: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|threads| {
        let other = thread::Builder::new().spawn_scoped(threads, &there);
        (here(), other.map_or_else(|_| there(), |other| other.join().unwrap_or_else(|panic| resume_unwind(panic))))
    })
}
