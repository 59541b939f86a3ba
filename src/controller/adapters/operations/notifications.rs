//! Queues the notices that are worth a notification.

use std::sync::{Mutex, PoisonError};

use tokio::sync::mpsc;

use super::metrics::Counters;
use super::notify::{NoticeFilter, Notification, Notifier, QUEUED};
use crate::controller::model::notice::Notice;
use crate::controller::model::subject::Subject;
use crate::controller::ports::Announcer;

pub struct Notifications {
    filter: Mutex<NoticeFilter>,
    queue: mpsc::Sender<Notification>,
    counters: Counters,
}

impl Notifications {
    pub fn start(notifier: Notifier) -> Self {
        let ((queue, waiting), counters) = (mpsc::channel(QUEUED), notifier.counters.clone());
        tokio::spawn(notifier.serve(waiting));
        Self { filter: Mutex::default(), queue, counters }
    }
}

impl Announcer for Notifications {
    fn announce(&self, notice: &Notice, about: &[&Subject]) {
        let notification = self.filter.lock().unwrap_or_else(PoisonError::into_inner).pass(notice, about);
        if notification.is_some_and(|notification| self.queue.try_send(notification).is_err()) {
            tracing::warn!(reason = notice.reason(), "a notification is dropped, because too many are waiting");
            self.counters.notified(false);
        }
    }
}
