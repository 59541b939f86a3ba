//! Why a watch fails, and the client's errors as the ports have them.

use crate::collect::SelectError;
use crate::controller::ports::{RefreshError, StoreError};
use crate::kubernetes::{Api, Error, MissingRule};

#[derive(Clone, Debug, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Select(#[from] SelectError),
    #[error("watching {plural} is forbidden; {rule}")]
    Forbidden { plural: String, rule: MissingRule },
    #[error("the cluster does not serve {plural}; install its CRD")]
    NotServed { plural: String },
    #[error("cannot watch {plural}: {source}")]
    Failed { plural: String, source: Error },
}

impl WatchError {
    pub fn new(api: &Api, source: Error) -> Self {
        let plural = api.plural().to_owned();
        match source {
            Error::Forbidden { rule: Some(rule), .. } => Self::Forbidden { plural, rule: *rule },
            Error::NotFound(_) => Self::NotServed { plural },
            source => Self::Failed { plural, source },
        }
    }
}

impl From<WatchError> for RefreshError {
    fn from(error: WatchError) -> Self {
        Self::Watch(error.into())
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match error {
            Error::Conflict(_) => Self::Conflict,
            Error::NotFound(_) => Self::NotFound(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}
