//! Certificates, in the forms that Talos and Kubernetes use.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use serde_json::json;
use sha2::Digest;

use crate::Result;

pub const YEAR: i64 = 365 * 24 * 3600;
const TALOS_KEY_LABEL: &str = "ED25519 PRIVATE KEY";
/// What precedes the seed in a PKCS#8 version 1 Ed25519 key.
const PKCS8_V1: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

pub struct Authority {
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn generate(organization: &str, algorithm: &'static rcgen::SignatureAlgorithm) -> Result<Self> {
        let mut params = params(Vec::new(), &[organization.into()], 10 * YEAR)?;
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let key = KeyPair::generate_for(algorithm)?;
        Ok(Self { pem: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key) })
    }

    /// `PREFIX.crt` and `PREFIX.key`, as `talosctl gen ca` writes them.
    pub fn read(prefix: &Path) -> Result<Self> {
        let read = |extension| {
            let path = prefix.with_added_extension(extension);
            std::fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))
        };
        let (pem, key) = (read("crt")?, KeyPair::from_pem(&read("key")?.replace(TALOS_KEY_LABEL, "PRIVATE KEY"))?);
        Ok(Self { issuer: Issuer::from_ca_cert_pem(&pem, key)?, pem })
    }

    pub fn server(&self, names: Vec<String>, lifetime: i64) -> Result<(rcgen::Certificate, KeyPair)> {
        let mut params = params(names, &["sandbox".into()], lifetime)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &self.issuer)?, key))
    }

    /// The user of a kubeconfig, as Talos issues it: a certificate in the group `system:masters`.
    pub fn kubernetes_admin(&self) -> Result<serde_json::Value> {
        let mut params = params(Vec::new(), &["system:masters".into()], YEAR)?;
        params.distinguished_name.push(DnType::CommonName, "admin");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate()?;
        let [certificate, key] =
            [params.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
        Ok(json!({"client-certificate-data": certificate, "client-key-data": key}))
    }

    /// Requires a client certificate from this authority.
    pub fn acceptor(&self, names: Vec<String>, lifetime: i64) -> Result<tokio_rustls::TlsAcceptor> {
        let (certificate, key) = self.server(names, lifetime)?;
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.pem.as_bytes())?)?;
        #[expect(deprecated, reason = "ring is the only provider that is built in")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::try_from(key.serialize_der())?)?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }

    pub fn talosconfig(&self, roles: &[String], lifetime: i64, endpoints: &[String]) -> Result<String> {
        let mut params = params(Vec::new(), roles, lifetime)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        let seed = key.serialized_der().get(16..48).ok_or("the Ed25519 key is too short")?;
        let body = BASE64_STANDARD.encode([&PKCS8_V1, seed].concat());
        let key = format!("-----BEGIN {TALOS_KEY_LABEL}-----\n{body}\n-----END {TALOS_KEY_LABEL}-----\n");
        let [ca, crt, key] = [&self.pem, &certificate, &key].map(|pem| BASE64_STANDARD.encode(pem));
        let endpoints = json!(endpoints);
        Ok(format!(
            "context: sandbox\ncontexts:\n  sandbox:\n    endpoints: {endpoints}\n    ca: {ca}\n    crt: {crt}\n    key: {key}\n"
        ))
    }
}

/// Valid until `lifetime` seconds from now, which may be negative.
fn params(names: Vec<String>, organizations: &[String], lifetime: i64) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    // rcgen keeps one value for each type, so the second organization goes under the type's number.
    let types = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
    if organizations.len() > types.len() {
        return Err("a certificate can have two roles at most".into());
    }
    if lifetime.unsigned_abs() > 20 * YEAR.unsigned_abs() {
        return Err("a lifetime is 20 years at most".into());
    }
    params.distinguished_name = DistinguishedName::new();
    types.into_iter().zip(organizations).for_each(|(kind, name)| params.distinguished_name.push(kind, name.as_str()));
    let end = u64::try_from(chrono::Utc::now().timestamp() + lifetime)?;
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(end);
    Ok(params)
}

pub fn digest(bytes: &[u8]) -> String {
    sha2::Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A password from the system's random source.
pub fn token() -> Result<String> {
    Ok(digest(KeyPair::generate()?.serialized_der()))
}
