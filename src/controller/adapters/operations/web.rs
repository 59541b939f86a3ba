//! Requests to an address that may hold a secret. No error, log line or `Debug` shows any part of it.

use std::error::Error;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 32 << 20;

/// An http or https URL. A user and password in it are sent as basic authentication.
#[derive(Clone)]
pub struct Endpoint {
    origin: String,
    path: String,
    query: String,
    authorization: Option<HeaderValue>,
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "it must be a URL that begins with http:// or https://";
        let uri: Uri = text.trim().parse().map_err(|_| MALFORMED)?;
        let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https")).ok_or(MALFORMED)?;
        let authority = uri.authority().filter(|it| !it.host().is_empty()).ok_or(MALFORMED)?.as_str();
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
            authorization: user.map(basic).transpose().map_err(|_| MALFORMED)?,
        })
    }
}

impl Endpoint {
    /// The URL without its user and password, and the header that stands for those.
    #[cfg(test)]
    pub fn parts(&self) -> (String, Option<&str>) {
        let url = format!("{}{}{}", self.origin, self.path, self.query);
        (url, self.authorization.as_ref().and_then(|value| value.to_str().ok()))
    }

    /// `below` is empty, or a path to add. Redirects are not followed.
    pub async fn send(
        &self,
        method: Method,
        below: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Response<Bytes>, String> {
        let path = if below.is_empty() { &self.path } else { self.path.trim_end_matches('/') };
        let mut request = Request::builder().method(method).uri(format!("{}{path}{below}{}", self.origin, self.query));
        for (name, value) in [("user-agent", concat!("talgate/", env!("CARGO_PKG_VERSION")))].iter().chain(headers) {
            request = request.header(*name, *value);
        }
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.body(Full::<Bytes>::from(body)).map_err(|_| "the request cannot be made")?;
        let exchange = async {
            let client = Client::builder(TokioExecutor::new());
            let reply = if self.origin.starts_with("https:") {
                #[expect(deprecated, reason = "ring is the only provider that is built in")]
                let provider = rustls::crypto::ring::default_provider();
                let tls = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider);
                let tls = tls.map_err(|_| "no CA certificates are installed")?;
                client.build(tls.https_only().enable_http1().build()).request(request).await
            } else {
                client.build(HttpConnector::new()).request(request).await
            };
            let (head, body) = reply.map_err(|error| describe(&error))?.into_parts();
            let body = Limited::new(body, LARGEST_REPLY).collect().await.map_err(|_| "the reply cannot be read")?;
            Ok::<_, String>(Response::from_parts(head, body.to_bytes()))
        };
        // The HTTP and TLS libraries log the host at the debug level.
        let exchange = exchange.with_subscriber(NoSubscriber::default());
        tokio::time::timeout(DEADLINE, exchange).await.map_err(|_| format!("no answer within {DEADLINE:?}"))?
    }
}

/// By its kind alone, since the text of a TLS error names the host.
fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let system =
        causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).find(|it| it.raw_os_error().is_some());
    system.map_or_else(|| "no connection; check its name and its certificate".to_owned(), |it| it.kind().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_leaves_the_url_for_a_header() {
        let endpoint: Endpoint = " https://me:p%40ss@127.0.0.1:9/topic?a=b\n".parse().unwrap();
        assert_eq!([endpoint.origin, endpoint.path, endpoint.query], ["https://127.0.0.1:9", "/topic", "?a=b"]);
        assert_eq!(endpoint.authorization.unwrap(), "Basic bWU6cEBzcw==");
        for bad in ["", "127.0.0.1:9093", "ftp://127.0.0.1", "http://", "/path", "http://a b"] {
            assert!(bad.parse::<Endpoint>().is_err(), "{bad}");
        }
    }
}
