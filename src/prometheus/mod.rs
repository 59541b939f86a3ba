//! Instant queries against Prometheus's HTTP API. The address and the credential come from flags, never from a policy.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod reply;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderName, Method};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::io::AsyncReadExt;

use self::reply::ReplyError;
use crate::api::Fact;
use crate::facts::{Samples, without_nan};
use crate::web::{DEADLINE, SecretUrl, WebError};

const LARGEST_REPLY: usize = 4 << 20;
const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_CAUSE: usize = 400;

/// Its files are read for each query, so they may appear or be renewed later.
#[derive(Clone)]
pub struct Prometheus {
    pub url: SecretUrl,
    pub credential: Option<Credential>,
    pub ca_file: Option<PathBuf>,
    /// A header and its value.
    pub tenant: Option<(HeaderName, String)>,
}

#[derive(Clone)]
pub enum Credential {
    TokenFile(PathBuf),
    Basic { username: String, password_file: PathBuf },
}

#[derive(Debug, thiserror::Error)]
enum QueryError {
    #[error("cannot read {}: {}", .0.display(), .1.kind())]
    File(PathBuf, std::io::Error),
    #[error("{} must hold the credential alone, on one line", .0.display())]
    NoCredential(PathBuf),
    #[error("{} holds no PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    #[error("cannot ask Prometheus: {0}")]
    Request(#[from] WebError),
    #[error(transparent)]
    Reply(#[from] ReplyError),
}

impl Prometheus {
    /// Never absent. A cause is short, and has no part of the credential.
    pub async fn query(&self, promql: &str) -> Fact<Samples> {
        let mut secrets = Vec::new();
        let error = match self.ask(promql, &mut secrets).await {
            Ok(samples) => return without_nan(samples),
            Err(error) => error.to_string(),
        };
        // A server may quote the request in its complaint.
        let cause = secrets.iter().filter(|it| !it.is_empty()).fold(error, |text, secret| text.replace(secret, "***"));
        let end = cause.floor_char_boundary(LONGEST_CAUSE);
        let more = if end < cause.len() { "..." } else { "" };
        Fact::unknown(format_args!("{}{more}", cause[..end].replace(char::is_control, " ")))
    }

    async fn ask(&self, promql: &str, secrets: &mut Vec<String>) -> Result<Samples, QueryError> {
        let mut url = self.url.clone().with_largest_reply(LARGEST_REPLY);
        if let Some(path) = &self.ca_file {
            let roots = reqwest::Certificate::from_pem_bundle(read(path).await?.as_bytes()).ok();
            url =
                url.trusting(roots.filter(|it| !it.is_empty()).ok_or_else(|| QueryError::NoCertificate(path.clone()))?);
        }
        let authorization = match &self.credential {
            Some(Credential::TokenFile(path)) => Some(format!("Bearer {}", read_credential(path).await?)),
            Some(Credential::Basic { username, password_file }) => {
                let pair = format!("{username}:{}", read_credential(password_file).await?);
                Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
            }
            None => None,
        };
        secrets.extend(
            authorization
                .as_deref()
                .or(url.authorization().and_then(|it| it.to_str().ok()))
                .into_iter()
                .flat_map(secrets_in),
        );

        let mut headers = vec![("content-type", "application/x-www-form-urlencoded"), ("accept", "application/json")];
        headers.extend(authorization.as_deref().map(|value| ("authorization", value)));
        headers.extend(self.tenant.as_ref().map(|(name, value)| (name.as_str(), value.as_str())));
        // The server stops working on it when nobody waits any more.
        let body = format!("query={}&timeout={}", utf8_percent_encode(promql, NON_ALPHANUMERIC), DEADLINE.as_secs());
        let reply = url.send(Method::POST, "/api/v1/query", &headers, body).await?;
        Ok(reply::samples(reply.status(), reply.body())?)
    }
}

/// What an Authorization header says, and the password inside it.
fn secrets_in(authorization: &str) -> Vec<String> {
    let (scheme, sent) = authorization.split_once(' ').unwrap_or_default();
    let pair =
        BASE64_STANDARD.decode(sent).ok().filter(|_| scheme == "Basic").and_then(|it| String::from_utf8(it).ok());
    let password = pair.and_then(|pair| Some(pair.split_once(':')?.1.to_owned()));
    [sent.to_owned()].into_iter().chain(password).collect()
}

async fn read(path: &Path) -> Result<String, QueryError> {
    let mut text = String::new();
    let read = async { tokio::fs::File::open(path).await?.take(LARGEST_FILE).read_to_string(&mut text).await };
    read.await.map_err(|error| QueryError::File(path.to_owned(), error))?;
    Ok(text)
}

async fn read_credential(path: &Path) -> Result<String, QueryError> {
    let text = read(path).await?;
    let credential = text.trim_start_matches('\u{feff}').trim();
    let is_one_line = !credential.is_empty() && !credential.contains(char::is_control);
    is_one_line.then(|| credential.to_owned()).ok_or_else(|| QueryError::NoCredential(path.to_owned()))
}
