//! What is wrong with one context of a talosconfig. Nothing here quotes a key.

/// Each text continues the sentence "context X ...".
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum ContextError {
    #[error("belongs to Omni, which upgrades its clusters itself; talgate needs a client certificate")]
    Omni,
    #[error("uses auth {}; talgate needs a client certificate", quoted(.0))]
    OtherAuth(String),
    #[error("has a proxy-url, which talgate does not support; use endpoints that it can reach")]
    Proxy,
    #[error("needs ca, crt and key; `talosctl config new` makes a file that has them")]
    NoCredentials,
    #[error("has the endpoint {}, which is not a host, host:port or URL", quoted(.0))]
    Endpoint(String),
    #[error("has a {0} that is not base64")]
    NotBase64(&'static str),
    #[error("has a {0} that is not PEM")]
    NotPem(&'static str),
    #[error("has a crt that is not a certificate")]
    NotCertificate,
    #[error("has a key that is not a private key")]
    NotKey,
    #[error("has an unusable ca: {0}")]
    UnusableCa(rustls::Error),
    #[error("has an unusable crt and key: {0}")]
    UnusablePair(rustls::Error),
}

/// Cut at 60 characters. A stray quote in the file can make the key part of any string, and so much is only its header.
pub(super) fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(60)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
