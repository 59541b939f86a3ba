//! Which endpoints to talk through, and in what order.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use super::context_error::ContextError;

const APID_PORT: u16 = 50000;
/// The Service that a talosconfig made for a pod names.
const IN_CLUSTER_SERVICE: &str = "talos.default";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// `host`, `host:port` or a URL.
    pub fn parse(text: &str) -> Result<Self, ContextError> {
        if text.parse::<Ipv6Addr>().is_ok() {
            return Ok(Self::new(text, APID_PORT));
        }
        let invalid = || ContextError::Endpoint(text.to_owned());
        let uri: http::Uri = text.parse().map_err(|_| invalid())?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or_else(invalid)?;
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.as_str() != authority.host() => return Err(invalid()),
            None if uri.scheme_str() == Some("https") => 443,
            None => APID_PORT,
        };
        // `Uri` lets brackets stand anywhere, and hold anything.
        let bracketed = authority.host().strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_address = |host: &&str| host.split('%').next().is_some_and(|it| it.parse::<Ipv6Addr>().is_ok());
        let host = bracketed.filter(is_address).unwrap_or(authority.host());
        if host.contains(['[', ']']) { Err(invalid()) } else { Ok(Self::new(host, port)) }
    }

    fn new(host: &str, port: u16) -> Self {
        Self { host: canonical(host), port }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// One spelling for each IPv6 address.
pub(super) fn canonical(host: &str) -> String {
    host.parse::<IpAddr>().map_or_else(|_| host.to_owned(), |address| address.to_string())
}

/// What the caller knows about the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Preferences {
    pub control_planes: Vec<String>,
    pub avoided: Vec<String>,
}

impl Preferences {
    /// Groups of equally good endpoints, best first, none empty.
    ///
    /// A name or address on apid's port may be a VIP, which moves during an upgrade, so the control planes come before
    /// it. Any other port is a tunnel or a forward, behind which their addresses would mean nothing.
    pub fn tiers(&self, configured: &[Endpoint]) -> Vec<Vec<Endpoint>> {
        let service = configured.iter().find(|endpoint| endpoint.host == IN_CLUSTER_SERVICE);
        let direct = configured.iter().all(|endpoint| endpoint.port == APID_PORT);
        let port = service.map(|service| service.port).or(direct.then_some(APID_PORT));
        let own = port.iter().flat_map(|&port| self.control_planes.iter().map(move |host| Endpoint::new(host, port)));
        let own: Vec<_> = own.collect();
        let replaced = |e: &Endpoint| own.contains(e) || (!own.is_empty() && e.host == IN_CLUSTER_SERVICE);
        let rest = configured.iter().filter(|endpoint| !replaced(endpoint)).cloned().collect();
        let split = |endpoints: Vec<Endpoint>| -> [Vec<Endpoint>; 2] {
            let (avoided, wanted) = endpoints.into_iter().partition(|endpoint| self.avoided.contains(&endpoint.host));
            [wanted, avoided]
        };
        [own, rest].into_iter().flat_map(split).filter(|tier| !tier.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_take_every_form_that_talosctl_does() {
        for (text, expected) in [
            ("127.0.0.1", "127.0.0.1:50000"),
            ("localhost:1", "localhost:1"),
            ("::1", "[::1]:50000"),
            ("[0::1]", "[::1]:50000"),
            ("[::1]:2", "[::1]:2"),
            ("https://localhost", "localhost:443"),
            ("https://localhost:3/", "localhost:3"),
        ] {
            assert_eq!(Endpoint::parse(text).unwrap().to_string(), expected);
        }
        for text in ["", "a b", "localhost:99999", "localhost:http", ":1", "https://lo[z:1]:2", "[localhost]", "[]:1"] {
            assert!(Endpoint::parse(text).is_err(), "{text}");
        }
    }

    fn tiers(configured: &[&str], avoided: &[&str]) -> String {
        let preferences = Preferences {
            control_planes: vec!["127.0.1.1".into(), "127.0.1.2".into()],
            avoided: avoided.iter().map(|host| host.to_string()).collect(),
        };
        let configured: Vec<_> = configured.iter().map(|text| Endpoint::parse(text).unwrap()).collect();
        let line = |tier: &Vec<Endpoint>| tier.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(" ");
        preferences.tiers(&configured).iter().map(line).collect::<Vec<_>>().join(" > ")
    }

    #[test]
    fn control_planes_replace_the_service_and_come_before_a_vip() {
        assert_eq!(tiers(&["talos.default"], &[]), "127.0.1.1:50000 127.0.1.2:50000");
        assert_eq!(tiers(&["127.0.9.9"], &[]), "127.0.1.1:50000 127.0.1.2:50000 > 127.0.9.9:50000");
        assert_eq!(tiers(&["127.0.0.1:4000"], &[]), "127.0.0.1:4000");
    }

    #[test]
    fn an_avoided_endpoint_is_the_last_resort() {
        assert_eq!(tiers(&["talos.default"], &["127.0.1.1"]), "127.0.1.2:50000 > 127.0.1.1:50000");
    }
}
