//! Replaces the spec of an object by compare-and-swap, and keeps what others have put in its metadata.

use serde_json::Value;
use tokio::sync::watch;

use super::client::{Requests, text};
use crate::controller::ports::StoreError;

/// For one write, while others keep changing the metadata.
const ATTEMPTS: usize = 5;

pub struct Replacer {
    requests: Requests,
    collection: String,
    /// From the metadata. It must change whenever the spec does.
    revision: fn(&Value) -> String,
    /// The metadata as last read or written, which saves a read before each write.
    seen: watch::Sender<Value>,
}

impl Replacer {
    pub fn new(requests: Requests, collection: String, revision: fn(&Value) -> String) -> Self {
        Self { requests, collection, revision, seen: watch::Sender::default() }
    }

    /// The object and its revision.
    pub async fn read(&self, name: &str) -> Result<Option<(Value, String)>, StoreError> {
        let object = self.requests.find(&format!("{}/{name}", self.collection)).await?;
        Ok(object.map(|object| {
            let revision = self.note(&object);
            (object, revision)
        }))
    }

    /// Creates the object, or replaces it if it is still at `revision`. Gives the new revision.
    pub async fn write(&self, mut object: Value, revision: Option<&str>) -> Result<String, StoreError> {
        let Some(revision) = revision else {
            return Ok(self.note(&self.requests.create(&self.collection, &object).await?));
        };
        let name = text(&object["metadata"]["name"]).to_owned();
        object["metadata"] = self.seen.borrow().clone();
        for attempt in 0..ATTEMPTS {
            let metadata = &mut object["metadata"];
            if attempt > 0 || metadata["name"] != name || (self.revision)(metadata) != revision {
                let same = self.read(&name).await?.filter(|(_, found)| found == revision);
                *metadata = same.ok_or(StoreError::Conflict)?.0["metadata"].take();
            }
            // With the metadata goes its resourceVersion, so nothing can come between the read and the write.
            match self.requests.replace(&format!("{}/{name}", self.collection), &object).await {
                Err(StoreError::Conflict | StoreError::NotFound(_)) => {}
                written => return Ok(self.note(&written?)),
            }
        }
        Err(StoreError::Conflict)
    }

    fn note(&self, object: &Value) -> String {
        self.seen.send_replace(object["metadata"].clone());
        (self.revision)(&object["metadata"])
    }
}
