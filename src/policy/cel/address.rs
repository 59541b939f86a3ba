//! IP addresses and CIDRs, as strictly as Kubernetes reads them: no zone, leading zero or IPv4-mapped address.

use core::net::IpAddr;

use ipnet::IpNet;

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("`{0}` is not an IP address, such as 10.0.0.1 or 2001:db8::1")]
    Ip(String),
    #[error("`{0}` is not a CIDR, such as 10.0.0.0/8 or 2001:db8::/32")]
    Cidr(String),
}

pub fn parse_ip(text: &str) -> Result<IpAddr, AddressError> {
    text.parse::<IpAddr>().ok().filter(|ip| ip.to_canonical() == *ip).ok_or_else(|| AddressError::Ip(text.to_owned()))
}

/// The bits after the prefix are kept.
pub fn parse_cidr(text: &str) -> Result<IpNet, AddressError> {
    let parsed = text.split_once('/').and_then(|(ip, written)| {
        let length = written.parse::<u8>().ok().filter(|length| length.to_string() == written)?;
        IpNet::new(parse_ip(ip).ok()?, length).ok()
    });
    parsed.ok_or_else(|| AddressError::Cidr(text.to_owned()))
}

pub fn is_link_local_unicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

pub fn is_link_local_multicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
    }
}

/// Private addresses are among them.
pub fn is_global_unicast(ip: IpAddr) -> bool {
    let is_broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    !(ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_broadcast || is_link_local_unicast(ip))
}
