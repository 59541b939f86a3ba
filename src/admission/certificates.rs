//! The serving certificates, and when to make and use each.
//!
//! Each has a CA of its own, whose key is thrown away once it has signed. A new one is trusted well before it is
//! served and the old one until it expires, so replicas need not switch together.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use x509_parser::error::X509Error;
use x509_parser::time::ASN1Time;

use crate::api::time::Time;

const LIFE: TimeDelta = TimeDelta::days(365);
const RENEW_BEFORE: TimeDelta = TimeDelta::days(120);
/// How long the API servers have to learn of a new CA.
const NOTICE: TimeDelta = TimeDelta::hours(1);
/// For an API server whose clock is behind.
const BACKDATED: TimeDelta = TimeDelta::hours(1);

const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
const PREFIXES: [&str; 2] = ["", "previous-"];

/// A Secret's data.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// At most two, newest first.
pub struct Certificates(Vec<Certificate>);

struct Certificate {
    /// As `FILES`.
    pem: [Vec<u8>; 3],
    made: Time,
    expires: Time,
    tls: Arc<ServerConfig>,
}

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("it is not from its CA")]
    WrongIssuer,
    #[error("its dates are out of range")]
    Dates,
    #[error("its key is not PEM")]
    Key,
    #[error(transparent)]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error(transparent)]
    Host(#[from] rustls::pki_types::InvalidDnsNameError),
    #[error(transparent)]
    Parse(#[from] x509_parser::nom::Err<X509Error>),
    #[error(transparent)]
    Time(#[from] X509Error),
    #[error(transparent)]
    Sign(#[from] rcgen::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

impl Certificates {
    /// Those that are whole, unexpired and for all these hosts.
    pub fn read(files: &SecretData, hosts: &[String], now: Time) -> Self {
        let read = |prefix| {
            let [ca, crt, key] = FILES.map(|name| files.get(&format!("{prefix}{name}")).cloned());
            let certificate = Certificate::parse([ca?, crt?, key?], hosts);
            certificate.inspect_err(|error| tracing::warn!(%error, "a webhook certificate is unusable")).ok()
        };
        let is_valid = |it: &Certificate| it.made - BACKDATED <= now && now < it.expires;
        Self(PREFIXES.into_iter().filter_map(read).filter(is_valid).collect())
    }

    /// Adds a certificate if one is due, and says whether it did.
    pub fn renew(&mut self, hosts: &[String], now: Time) -> Result<bool, CertificateError> {
        if self.0.first().is_some_and(|newest| now < newest.expires - RENEW_BEFORE) {
            return Ok(false);
        }
        self.0.insert(0, Certificate::make(hosts, now)?);
        self.0.truncate(PREFIXES.len());
        Ok(true)
    }

    pub fn files(&self) -> SecretData {
        let names = PREFIXES.iter().flat_map(|prefix| FILES.map(|name| format!("{prefix}{name}")));
        names.zip(self.0.iter().flat_map(|certificate| certificate.pem.clone())).collect()
    }

    /// What the API server should trust.
    pub fn bundle(&self) -> Vec<u8> {
        self.0.iter().flat_map(|certificate| certificate.pem[0].clone()).collect()
    }

    pub fn to_serve(&self, now: Time) -> Option<Arc<ServerConfig>> {
        let known = self.0.iter().find(|certificate| certificate.made + NOTICE <= now);
        known.or(self.0.last()).map(|certificate| certificate.tls.clone())
    }
}

impl Certificate {
    fn make(hosts: &[String], now: Time) -> Result<Self, CertificateError> {
        let params = |hosts: &[String], name: String| -> Result<_, CertificateError> {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = ASN1Time::from_timestamp((now - BACKDATED).timestamp())?.to_datetime();
            params.not_after = ASN1Time::from_timestamp((now + LIFE).timestamp())?.to_datetime();
            Ok(params)
        };
        let mut ca = params(&[], format!("talgate webhook CA {}", now.timestamp()))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
        let mut leaf = params(hosts, "talgate webhook".to_owned())?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let leaf = leaf.signed_by(&key, &ca)?;
        Self::parse([ca.pem(), leaf.pem(), key.serialize_pem()].map(String::into_bytes), hosts)
    }

    fn parse(pem: [Vec<u8>; 3], hosts: &[String]) -> Result<Self, CertificateError> {
        let (ca, leaf) = (CertificateDer::from_pem_slice(&pem[0])?, CertificateDer::from_pem_slice(&pem[1])?);
        for host in hosts {
            let name = ServerName::try_from(host.as_str())?;
            rustls::client::verify_server_name(&ParsedCertificate::try_from(&leaf)?, &name)?;
        }
        let (_, parsed) = x509_parser::parse_x509_certificate(&leaf)?;
        if x509_parser::parse_x509_certificate(&ca)?.1.subject() != parsed.issuer() {
            return Err(CertificateError::WrongIssuer);
        }
        let time = |time: ASN1Time| DateTime::from_timestamp(time.timestamp(), 0).ok_or(CertificateError::Dates);
        let (made, expires) = (time(parsed.validity().not_before)? + BACKDATED, time(parsed.validity().not_after)?);
        // The parser's own message may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&pem[2]).map_err(|_| CertificateError::Key)?;
        let tls = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let tls = tls.with_no_client_auth().with_single_cert(vec![leaf.clone()], key)?;
        Ok(Self { pem, made, expires, tls: Arc::new(tls) })
    }
}

#[expect(deprecated, reason = "ring is the only provider that is built in")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;

    use super::*;

    const HOST: &str = "talgate-webhook.talgate.svc";

    fn start() -> Time {
        "2026-03-07T00:00:00Z".parse().unwrap()
    }

    fn reconcile(files: &mut SecretData, host: &str, now: Time) -> (Certificates, bool) {
        let hosts = [host.to_owned()];
        let mut certificates = Certificates::read(files, &hosts, now);
        let renewed = certificates.renew(&hosts, now).unwrap();
        if renewed {
            *files = certificates.files();
        }
        (certificates, renewed)
    }

    /// Whether an API server with this bundle accepts what a replica with these certificates serves.
    fn accepts(bundle: &[u8], certificates: &Certificates, now: Time) -> bool {
        let tls = certificates.to_serve(now).unwrap();
        let served = certificates.0.iter().find(|it| Arc::ptr_eq(&it.tls, &tls)).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).map(Result::unwrap));
        let leaf = CertificateDer::from_pem_slice(&served.pem[1]).unwrap();
        let now = UnixTime::since_unix_epoch((now - DateTime::UNIX_EPOCH).to_std().unwrap());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().unwrap();
        verifier.verify_server_cert(&leaf, &[], &HOST.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn rotation_leaves_no_gap_for_an_api_server_or_a_replica_that_lags() {
        let mut files = SecretData::new();
        let (mut before, _) = reconcile(&mut files, HOST, start());
        let first_bundle = before.bundle();
        let mut renewals = 0;
        let days = (5..800).step_by(5).map(|day| start() + TimeDelta::days(day));
        for now in days {
            let (after, renewed) = reconcile(&mut files, HOST, now);
            renewals += u32::from(renewed);
            assert!(accepts(&before.bundle(), &after, now), "an API server with the old bundle at {now}");
            assert!(accepts(&after.bundle(), &before, now), "a replica with the old certificate at {now}");
            before = after;
        }
        assert_eq!(renewals, 3);
        assert!(!accepts(&first_bundle, &before, start() + TimeDelta::days(800)));
    }

    #[test]
    fn what_is_expired_damaged_or_for_another_host_is_replaced_at_once() {
        let mut good = SecretData::new();
        reconcile(&mut good, HOST, start());
        assert!(!reconcile(&mut good.clone(), HOST, start()).1);

        let mut foreign = SecretData::new();
        reconcile(&mut foreign, "other.talgate.svc", start() - TimeDelta::days(1));
        let with = |name: &str, content: &[u8]| {
            let mut files = good.clone();
            files.insert(name.to_owned(), content.to_vec());
            (files, start())
        };
        let cases = [
            (good.clone(), start() + LIFE),
            (good.clone(), start() - TimeDelta::days(1)),
            (foreign.clone(), start()),
            with("tls.crt", b"junk"),
            with("tls.key", &foreign["tls.key"]),
            with("ca.crt", &foreign["ca.crt"]),
        ];
        for (mut files, now) in cases {
            let (certificates, renewed) = reconcile(&mut files, HOST, now);
            assert!(renewed && accepts(&certificates.bundle(), &certificates, now));
        }
    }
}
