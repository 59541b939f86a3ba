//! Replaces the spec of an object by compare-and-swap, and keeps what others have put in its metadata.

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::controller::ports::StoreError;
use crate::kubernetes::{Api, Error};

/// For one write, while others keep changing the metadata.
const ATTEMPTS: usize = 5;

#[derive(Clone, Deserialize)]
pub struct OnlyMetadata {
    pub metadata: ObjectMeta,
}

pub struct Replacer {
    api: Api<OnlyMetadata>,
    /// It must change whenever the spec does.
    revision: fn(&ObjectMeta) -> String,
    /// The metadata as last read or written, which saves a read before each write.
    seen: watch::Sender<ObjectMeta>,
}

impl Replacer {
    pub fn new(api: Api<OnlyMetadata>, revision: fn(&ObjectMeta) -> String) -> Self {
        Self { api, revision, seen: watch::Sender::default() }
    }

    /// Remembers metadata that has just been read, and gives its revision.
    pub fn note(&self, metadata: &ObjectMeta) -> String {
        self.seen.send_replace(metadata.clone());
        (self.revision)(metadata)
    }

    /// Creates the object that `with` makes, or replaces it if it is still at `revision`. Gives the new revision.
    pub async fn write<K: Serialize>(
        &self,
        name: &str,
        revision: Option<&str>,
        with: impl Fn(ObjectMeta) -> K,
    ) -> Result<String, StoreError> {
        let Some(revision) = revision else {
            let object = with(ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() });
            return Ok(self.note(&self.api.create(&object).await?.metadata));
        };
        let mut metadata = self.seen.borrow().clone();
        for attempt in 0..ATTEMPTS {
            if attempt > 0 || metadata.name.as_deref() != Some(name) || (self.revision)(&metadata) != revision {
                let same = self.api.find(name).await?.filter(|found| self.note(&found.metadata) == revision);
                metadata = same.ok_or(StoreError::Conflict)?.metadata;
            }
            // With the metadata goes its resourceVersion, so nothing can come between the read and the write.
            match self.api.replace(name, &with(metadata.clone())).await {
                Err(Error::Conflict(_) | Error::NotFound(_)) => {}
                written => return Ok(self.note(&written?.metadata)),
            }
        }
        Err(StoreError::Conflict)
    }
}
