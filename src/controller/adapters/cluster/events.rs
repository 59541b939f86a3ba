//! Notices as Kubernetes Events.

use chrono::Utc;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::client::Requests;
use crate::api::API_VERSION;
use crate::api::time::format_time;
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::subject::Subject;
use crate::controller::ports::Announcer;

const QUEUED_EVENTS: usize = 1024;

pub struct Events(mpsc::Sender<Value>);

impl Events {
    pub fn start(requests: Requests) -> Self {
        let (events, mut queue) = mpsc::channel(QUEUED_EVENTS);
        tokio::spawn(async move {
            while let Some(event) = queue.recv().await {
                // Kubernetes takes the Events of an object with no namespace only in this one.
                if let Err(error) = requests.create("/api/v1/namespaces/default/events", &event).await {
                    tracing::warn!(%error, "cannot record an Event");
                }
            }
        });
        Self(events)
    }
}

impl Announcer for Events {
    fn announce(&self, notice: &Notice, about: &[&Subject]) {
        let now = format_time(Utc::now());
        for Subject { kind, name, uid, .. } in about {
            let event = json!({
                "metadata": {"generateName": format!("{name}-")},
                "involvedObject": {"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": uid},
                "type": if notice.is_warning() { "Warning" } else { "Normal" },
                "reason": notice.reason(),
                "message": clip(&notice.to_string(), 1024),
                "source": {"component": "talgate"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            });
            if self.0.try_send(event).is_err() {
                tracing::warn!("an Event is dropped, because too many are waiting");
            }
        }
    }
}
