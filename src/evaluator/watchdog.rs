//! Knows what is under way, and since when.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Clone, Default)]
pub struct Watchdog(watch::Sender<Vec<Weak<Watch>>>);

/// Its work counts as under way until it is dropped.
pub struct Watch {
    what: &'static str,
    began: Instant,
    limit: Duration,
}

impl Watchdog {
    #[must_use]
    pub fn watch(&self, what: &'static str, limit: Duration) -> Arc<Watch> {
        let watch = Arc::new(Watch { what, began: Instant::now(), limit });
        self.0.send_modify(|all| {
            all.retain(|watch| watch.strong_count() > 0);
            all.push(Arc::downgrade(&watch));
        });
        watch
    }

    /// Names the oldest work that is past its limit.
    pub fn stuck(&self) -> Option<String> {
        let late = self.0.borrow().iter().filter_map(Weak::upgrade).find(|it| it.began.elapsed() > it.limit)?;
        Some(format!("{} has been stuck for over {} minutes", late.what, late.limit.as_secs() / 60))
    }
}
