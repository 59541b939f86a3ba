//! Why a notification was not sent. No error quotes a URL.

use http::StatusCode;

use crate::kubernetes::{self, MissingRule};
use crate::web::{InvalidUrl, WebError};

/// `secret` is `namespace/name`.
#[derive(Debug, thiserror::Error)]
pub enum NotifyError {
    #[error("reading Secret {secret} is forbidden; {rule}")]
    SecretForbidden { secret: String, rule: Box<MissingRule> },
    #[error("cannot read Secret {secret}: {source}")]
    SecretUnreadable { secret: String, source: kubernetes::Error },
    #[error("the key `{key}` of Secret {secret} is wrong: {source}")]
    WrongKey { secret: String, key: &'static str, source: KeyError },
    #[error(transparent)]
    Web(WebError),
    #[error("the webhook answered {0}")]
    Status(StatusCode),
    #[error("Slack refused it; check the token and the channel")]
    Slack,
}

/// What is wrong with one value of the Secret.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is missing")]
    Missing,
    #[error("it is not text")]
    NotText,
    #[error("it must be json, slack or ntfy")]
    UnknownFormat,
    #[error(transparent)]
    InvalidUrl(InvalidUrl),
    #[error(
        "it must begin with http://, https://, discord://, slack://, tgram://, pover://, ntfy://, ntfys://, gotify://, \
         gotifys://, json:// or jsons://; reach another service through a relay, with json://"
    )]
    UnknownScheme,
    #[error("its host or path is malformed")]
    MalformedAddress,
    /// With the form that the service's URL has.
    #[error("write {0}")]
    Incomplete(&'static str),
    #[error("a Telegram topic is a number")]
    TelegramTopic,
}
