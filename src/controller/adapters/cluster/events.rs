//! Notices as Kubernetes Events.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::de::IgnoredAny;
use tokio::sync::mpsc;

use crate::api::API_VERSION;
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::subject::Subject;
use crate::controller::ports::Announcer;
use crate::kubernetes::Client;

const QUEUED_EVENTS: usize = 1024;

pub struct Events(mpsc::Sender<Box<Event>>);

impl Events {
    pub fn start(client: &Client) -> Self {
        // Kubernetes takes the Events of an object with no namespace only in this one.
        let api = client.api::<Event>().read_as::<IgnoredAny>().within("default");
        let (events, mut queue) = mpsc::channel(QUEUED_EVENTS);
        tokio::spawn(async move {
            while let Some(event) = queue.recv().await {
                if let Err(error) = api.create(&event).await {
                    tracing::warn!(%error, "cannot record an Event");
                }
            }
        });
        Self(events)
    }
}

impl Announcer for Events {
    fn announce(&self, notice: &Notice, about: &[&Subject]) {
        let now = Some(Time(Timestamp::now()));
        for Subject { kind, name, uid, .. } in about {
            let event = Box::new(Event {
                metadata: ObjectMeta { generate_name: Some(format!("{name}-")), ..ObjectMeta::default() },
                involved_object: ObjectReference {
                    api_version: Some(API_VERSION.into()),
                    kind: Some(kind.to_string()),
                    name: Some(name.clone()),
                    uid: Some(uid.clone()),
                    ..ObjectReference::default()
                },
                type_: Some(if notice.is_warning() { "Warning" } else { "Normal" }.into()),
                reason: Some(notice.reason().into()),
                message: Some(clip(&notice.to_string(), 1024)),
                source: Some(EventSource { component: Some("talgate".into()), host: None }),
                first_timestamp: now.clone(),
                last_timestamp: now.clone(),
                count: Some(1),
                ..Event::default()
            });
            if self.0.try_send(event).is_err() {
                tracing::warn!("an Event is dropped, because too many are waiting");
            }
        }
    }
}
