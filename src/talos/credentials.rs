//! A context's certificates and key, as a TLS configuration.

use std::sync::Arc;

use base64::Engine;
use chrono::{DateTime, Utc};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::pem::Pem;

use super::context_error::ContextError;

/// What the client certificate says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Such as `os:admin`.
    pub roles: Vec<String>,
    pub expires: DateTime<Utc>,
}

impl Identity {
    /// Upgrades, the machine config and (before Talos 1.14) the boot id need this.
    pub fn is_admin(&self) -> bool {
        self.roles.iter().any(|role| role == "os:admin")
    }
}

pub(super) struct Credentials {
    pub identity: Identity,
    pub tls: Arc<rustls::ClientConfig>,
}

impl Credentials {
    /// Each argument is base64 of PEM.
    pub fn decode(ca: &str, crt: &str, key: &str) -> Result<Self, ContextError> {
        let mut roots = rustls::RootCertStore::empty();
        for authority in blocks("ca", ca)? {
            roots.add(authority.into()).map_err(ContextError::UnusableCa)?;
        }
        let chain: Vec<CertificateDer> = blocks("crt", crt)?.into_iter().map(Into::into).collect();
        let identity = chain.first().and_then(identity).ok_or(ContextError::NotCertificate)?;
        // Talos labels its keys ED25519 PRIVATE KEY, which rustls would pass over, so the body decides.
        let key = blocks("key", key)?.pop().and_then(|der| PrivateKeyDer::try_from(der).ok());
        let key = key.ok_or(ContextError::NotKey)?;
        #[expect(deprecated, reason = "ring is the only provider that is built in")]
        let provider = rustls::crypto::ring::default_provider();
        let mut tls = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_root_certificates(roots).with_client_auth_cert(chain, key))
            .map_err(ContextError::UnusablePair)?;
        tls.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { identity, tls: Arc::new(tls) })
    }
}

fn blocks(field: &'static str, encoded: &str) -> Result<Vec<Vec<u8>>, ContextError> {
    let pem = base64::prelude::BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], ""));
    let pem = pem.map_err(|_| ContextError::NotBase64(field))?;
    let blocks: Option<Vec<_>> = Pem::iter_from_buffer(&pem).map(|block| Some(block.ok()?.contents)).collect();
    blocks.filter(|blocks| !blocks.is_empty()).ok_or(ContextError::NotPem(field))
}

fn identity(der: &CertificateDer) -> Option<Identity> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let roles = certificate.subject().iter_organization().map(|role| Some(role.as_str().ok()?.to_owned()));
    let expires = DateTime::from_timestamp(certificate.validity().not_after.timestamp(), 0)?;
    Some(Identity { roles: roles.collect::<Option<_>>()?, expires })
}
