//! Quantities, URLs, IP addresses and CIDRs as values of the crate's evaluator.

use core::net::IpAddr;
use std::any::Any;
use std::fmt;
use std::sync::Arc;

use cel::common::types::{DYN_TYPE, Kind, Type};
use cel::common::value::{StaticVal, Val};
use ipnet::IpNet;

use super::aliases::Boxed;
use crate::policy::cel::quantity::Quantity;
use crate::policy::cel::url::Url;

/// A copy costs the same whatever its size.
#[derive(Clone, Debug)]
pub enum Opaque {
    Quantity(Quantity),
    Url(Arc<Url>),
    Ip(IpAddr),
    Cidr(IpNet),
}

impl Opaque {
    /// None if they have different types.
    pub fn is_equal(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Quantity(a), Self::Quantity(b)) => Some(a.compare(b).is_eq()),
            (Self::Url(a), Self::Url(b)) => Some(a == b),
            (Self::Ip(a), Self::Ip(b)) => Some(a == b),
            (Self::Cidr(a), Self::Cidr(b)) => Some(a == b),
            _ => None,
        }
    }

    /// The bytes that reading it may take.
    pub fn length(&self) -> usize {
        if let Self::Url(url) = self { url.size() } else { 0 }
    }
}

impl fmt::Display for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quantity(quantity) => quantity.fmt(f),
            Self::Url(url) => url.fmt(f),
            Self::Ip(ip) => ip.fmt(f),
            Self::Cidr(cidr) => cidr.fmt(f),
        }
    }
}

impl Val for Opaque {
    fn get_type(&self) -> &Type {
        static QUANTITY: Type = Type::simple_type(Kind::Opaque, "quantity");
        static URL: Type = Type::simple_type(Kind::Opaque, "url");
        static IP: Type = Type::simple_type(Kind::Opaque, "ip");
        static CIDR: Type = Type::simple_type(Kind::Opaque, "cidr");
        match self {
            Self::Quantity(_) => &QUANTITY,
            Self::Url(_) => &URL,
            Self::Ip(_) => &IP,
            Self::Cidr(_) => &CIDR,
        }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Opaque {}
