//! A failed request, as a step sees it.

use crate::execute::KubeError;
use crate::kubernetes::Error;

impl From<Error> for KubeError {
    fn from(error: Error) -> Self {
        match &error {
            Error::Conflict(_) => Self::Conflict,
            Error::OtherStatus(status) if matches!(status.code, 401 | 429 | 500..) => Self::Away(error.to_string()),
            Error::OtherStatus(_) | Error::NotFound(_) | Error::Forbidden { .. } => Self::Refused(error.to_string()),
            Error::InvalidRequest(_) => Self::Refused("bad name".into()),
            Error::Transport(cause) => Self::Away(cause.to_string()),
            Error::Malformed(_) => Self::Away("its reply is not JSON".into()),
            Error::TimedOut(_) | Error::SilentWatch | Error::WrongShape => Self::Away(error.brief()),
        }
    }
}

/// Of an eviction or a deletion. A pod that is gone already is no error.
pub fn removal(outcome: Result<(), Error>) -> Result<(), KubeError> {
    match outcome {
        Ok(()) | Err(Error::NotFound(_)) => Ok(()),
        // A budget answers 429, and two budgets over one pod 500. Both must use up the drain's time.
        Err(Error::OtherStatus(status)) if matches!(status.code, 429 | 500) => {
            let cause = status.details.iter().flat_map(|details| &details.causes).next();
            let cause = cause.map_or(&status.message, |cause| &cause.message);
            Err(KubeError::Refused(cause.replace("The disruption budget", "PodDisruptionBudget").trim().into()))
        }
        Err(error) => Err(error.into()),
    }
}

/// Without the API server's own words, which quote the values that it objects to.
pub fn withheld(error: Error) -> KubeError {
    match (&error, error.status()) {
        (_, Some(status)) => KubeError::Refused(format!("{} {}", status.code, status.reason).trim().into()),
        (Error::InvalidRequest(_), _) => KubeError::Refused("400 Invalid".into()),
        _ => KubeError::Away("no answer".into()),
    }
}
