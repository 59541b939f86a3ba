//! Requests to an address that may hold a secret. No error, log line or `Debug` shows any part of it.

use std::error::Error;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use http::{HeaderValue, Method, Response, Uri, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

pub const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 32 << 20;

/// An http or https URL. A user and password in it are sent as basic authentication.
#[derive(Clone)]
pub struct SecretUrl {
    origin: String,
    path: String,
    query: String,
    authorization: Option<HeaderValue>,
    /// In place of the system's.
    roots: Option<Vec<reqwest::Certificate>>,
    largest_reply: usize,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("it must be a URL that begins with http:// or https://")]
pub struct InvalidUrl;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum WebError {
    #[error("the request cannot be made")]
    InvalidRequest,
    #[error("no CA certificates are installed")]
    NoRoots,
    #[error("{0}")]
    System(std::io::ErrorKind),
    #[error("no connection; check its name and its certificate")]
    NoConnection,
    #[error("the reply cannot be read")]
    UnreadableReply,
    #[error("the reply is over the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("no answer within {DEADLINE:?}")]
    TimedOut,
}

impl FromStr for SecretUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri: Uri = text.trim().parse().map_err(|_| InvalidUrl)?;
        let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https")).ok_or(InvalidUrl)?;
        let authority = uri.authority().filter(|it| !it.host().is_empty()).ok_or(InvalidUrl)?.as_str();
        let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let basic = |user: &str| {
            let pair = if user.contains(':') { user.to_owned() } else { format!("{user}:") };
            let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
            HeaderValue::try_from(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)))
        };
        Ok(Self {
            origin: format!("{scheme}://{host}"),
            path: uri.path().to_owned(),
            query: uri.query().map(|query| format!("?{query}")).unwrap_or_default(),
            authorization: user.map(basic).transpose().map_err(|_| InvalidUrl)?,
            roots: None,
            largest_reply: LARGEST_REPLY,
        })
    }
}

impl SecretUrl {
    pub fn trusting(self, roots: Vec<reqwest::Certificate>) -> Self {
        Self { roots: Some(roots), ..self }
    }

    pub fn with_largest_reply(self, largest_reply: usize) -> Self {
        Self { largest_reply, ..self }
    }

    /// Without its user and password. `below` is empty, or a path to add.
    pub fn expose(&self, below: &str) -> String {
        let path = if below.is_empty() { &self.path } else { self.path.trim_end_matches('/') };
        format!("{}{path}{below}{}", self.origin, self.query)
    }

    /// The header that stands for the user and password.
    pub fn authorization(&self) -> Option<&HeaderValue> {
        self.authorization.as_ref()
    }

    pub async fn send(
        &self,
        method: Method,
        below: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Response<Bytes>, WebError> {
        let exchange = async {
            let mut request = self.client()?.request(method, self.expose(below)).body(body);
            for (name, value) in headers {
                request = request.header(*name, *value);
            }
            if let Some(authorization) = self.authorization() {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            let reply = request.send().await.map_err(|error| classify(&error))?;
            let (head, body) = Response::<reqwest::Body>::from(reply).into_parts();
            let body = Limited::new(body, self.largest_reply).collect().await.map_err(|error| {
                if error.is::<LengthLimitError>() {
                    WebError::TooLarge(self.largest_reply)
                } else {
                    WebError::UnreadableReply
                }
            })?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        // The HTTP and TLS libraries log the host at the debug level.
        let exchange = exchange.with_subscriber(NoSubscriber::default());
        tokio::time::timeout(DEADLINE, exchange).await.map_err(|_| WebError::TimedOut)?
    }

    /// It follows no redirect and uses no proxy, since either would be shown the URL or a token.
    fn client(&self) -> Result<reqwest::Client, WebError> {
        // reqwest takes the process's provider. Installing it again fails, and changes nothing.
        #[expect(deprecated, reason = "ring is the only provider that is built in")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder()
            .user_agent(concat!("talgate/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_proxy()
            .http1_only();
        // Plain HTTP must work where no CA certificates are installed.
        let client = match &self.roots {
            None if self.origin.starts_with("https:") => client,
            roots => client.tls_certs_only(roots.clone().unwrap_or_default()),
        };
        client.build().map_err(|_| WebError::NoRoots)
    }
}

/// By its kind alone, since its text has the URL, and that of a TLS error names the host.
fn classify(error: &reqwest::Error) -> WebError {
    if error.is_builder() {
        return WebError::InvalidRequest;
    }
    let causes = std::iter::successors(error.source(), |&error| error.source());
    let system =
        causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).find(|it| it.raw_os_error().is_some());
    system.map_or(WebError::NoConnection, |it| WebError::System(it.kind()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_leaves_the_url_for_a_header() {
        let endpoint: SecretUrl = " https://me:p%40ss@127.0.0.1:9/topic?a=b\n".parse().unwrap();
        assert_eq!([endpoint.origin, endpoint.path, endpoint.query], ["https://127.0.0.1:9", "/topic", "?a=b"]);
        assert_eq!(endpoint.authorization.unwrap(), "Basic bWU6cEBzcw==");
        for bad in ["", "127.0.0.1:9093", "ftp://127.0.0.1", "http://", "/path", "http://a b"] {
            assert!(bad.parse::<SecretUrl>().is_err(), "{bad}");
        }
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed_and_a_closed_port_is_not_named() {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: SecretUrl = format!("http://{}/hunter2", listener.local_addr().unwrap()).parse().unwrap();
        let redirect_once = async move {
            let mut stream = listener.accept().await.unwrap().0;
            assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
            stream.write_all(b"HTTP/1.1 307 Moved\r\nlocation: /other\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        };
        let get = || url.send(Method::GET, "", &[], String::new());
        assert_eq!(tokio::join!(redirect_once, get()).1.unwrap().status(), 307);
        assert_eq!(get().await.unwrap_err().to_string(), "connection refused");
    }
}
