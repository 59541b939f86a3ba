//! Why a request failed, in the kinds that callers act on.

use std::sync::Arc;
use std::time::Duration;

use kube::core::Status;

use super::rbac::MissingRule;

/// Without a status from the server, a write may or may not have been made.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the object was changed by someone else")]
    Conflict(Arc<Status>),
    #[error("{}", .0.message.trim())]
    NotFound(Arc<Status>),
    /// `rule` is there if RBAC refused, and the caller has said what it needs. A quota answers 403 too.
    #[error("{}", .status.message.trim())]
    Forbidden { status: Arc<Status>, rule: Option<Box<MissingRule>> },
    #[error("{}", .0.message.trim())]
    OtherStatus(Arc<Status>),
    /// Nothing was sent, as when a name cannot be part of a URL.
    #[error("{0}")]
    InvalidRequest(Arc<kube::core::request::Error>),
    #[error("no answer from the API server: {}", root_cause(.0))]
    Transport(Arc<kube::Error>),
    #[error("the API server did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("the API server has fallen silent")]
    SilentWatch,
    #[error("unexpected reply: {0}")]
    Malformed(Arc<serde_json::Error>),
    /// It is JSON, but not the object that was asked for.
    #[error("the API server's reply is not as expected")]
    WrongShape,
}

/// What a 403 would mean for one request.
#[derive(Clone, Copy)]
pub(super) enum Access<'a> {
    /// Open to everyone, so no rule would help.
    Discovery,
    /// Nothing but authorization can refuse it.
    Read(&'a MissingRule),
    Write {
        plural: &'a str,
        rule: Option<&'a MissingRule>,
    },
}

impl Error {
    pub(super) fn classify(error: kube::Error, access: Access<'_>) -> Self {
        let kube::Error::Api(status) = error else { return Self::Transport(error.into()) };
        match status.code {
            409 => Self::Conflict(status.into()),
            404 => Self::NotFound(status.into()),
            403 => {
                let rule = match access {
                    Access::Discovery => None,
                    Access::Read(rule) => Some(rule),
                    // Only its words tell the authorizer's refusal from a quota's or an admission policy's.
                    Access::Write { plural, rule } => {
                        rule.filter(|_| status.message.contains(&format!("resource \"{plural}\"")))
                    }
                };
                Self::Forbidden { rule: rule.cloned().map(Box::new), status: status.into() }
            }
            _ => Self::OtherStatus(status.into()),
        }
    }

    /// The parser quotes a value of the wrong type, and the reply may be a Secret. So that message is dropped.
    pub(super) fn unparsed(error: serde_json::Error) -> Self {
        if error.is_data() { Self::WrongShape } else { Self::Malformed(error.into()) }
    }

    /// What the server answered, if it did.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Conflict(status)
            | Self::NotFound(status)
            | Self::Forbidden { status, .. }
            | Self::OtherStatus(status) => Some(status),
            Self::InvalidRequest(_)
            | Self::Transport(_)
            | Self::TimedOut(_)
            | Self::SilentWatch
            | Self::Malformed(_)
            | Self::WrongShape => None,
        }
    }

    pub fn missing_rule(&self) -> Option<&MissingRule> {
        if let Self::Forbidden { rule, .. } = self { rule.as_deref() } else { None }
    }

    /// One short line, for a sentence that has said already what was asked of whom.
    pub fn brief(&self) -> String {
        let text = match (self, self.status()) {
            (_, Some(status)) => status.message.clone(),
            (Self::Transport(error), _) => root_cause(error),
            (Self::TimedOut(deadline), _) => format!("no answer within {deadline:?}"),
            (error, _) => error.to_string(),
        };
        text.lines().next().unwrap_or_default().to_owned()
    }
}

/// A 404 is an answer: there is none.
pub(super) fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}

/// The layers above it only name the libraries that it passed through.
fn root_cause(error: &kube::Error) -> String {
    let error: &dyn std::error::Error = error;
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    #[test]
    fn a_quota_is_no_missing_rule() {
        let rule = MissingRule::Verbs { group: "batch", plurals: vec!["jobs"], name: None, verbs: &["create"] };
        let has_rule = |message| {
            let error = kube::Error::Api(Status::failure(message, "Forbidden").with_code(403).boxed());
            Error::classify(error, Access::Write { plural: "jobs", rule: Some(&rule) }).missing_rule().is_some()
        };
        assert!(has_rule(r#"jobs.batch is forbidden: User "a" cannot create resource "jobs" in API group "batch""#));
        assert!(!has_rule(r#"jobs.batch "a" is forbidden: exceeded quota: few, requested: count/jobs.batch=1"#));
    }

    #[test]
    fn a_secret_that_does_not_parse_is_not_quoted() {
        for reply in [r#"{"data": "hunter2"}"#, r#"{"data": {"url": "hunter2"#] {
            let error = Error::unparsed(serde_json::from_str::<Secret>(reply).unwrap_err());
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
        }
    }
}
