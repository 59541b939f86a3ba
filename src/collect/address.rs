//! Where each Node's Talos API is.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde_json::Value;

use crate::api::kubernetes::is_control_plane;

/// A Node, as far as it takes to ask Talos about it.
#[derive(Clone, Debug, PartialEq)]
pub struct TalosTarget {
    pub name: String,
    pub control_plane: bool,
    /// The `node` of a Talos call, or why this Node has none that can be trusted.
    pub address: Result<String, AddressError>,
    /// Every address, each once, internal ones first.
    pub addresses: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AddressError {
    #[error("the Node has no InternalIP or ExternalIP")]
    Missing,
    #[error("the Node {other} has the same address, {address}; delete the one that is stale")]
    Duplicate { other: String, address: IpAddr },
}

impl TalosTarget {
    /// As if it were the only Node.
    pub fn of(node: &Value) -> Self {
        let addresses = addresses(node);
        Self {
            name: node["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
            control_plane: is_control_plane(node),
            address: addresses.first().map(IpAddr::to_string).ok_or(AddressError::Missing),
            addresses,
        }
    }
}

/// `nodes` must be all of them, so that a shared address is noticed.
pub fn targets(nodes: &[Arc<Value>]) -> Vec<TalosTarget> {
    distrust_shared_addresses(nodes.iter().map(|node| TalosTarget::of(node)).collect())
}

/// Two Nodes with one address cannot be told apart.
pub fn distrust_shared_addresses(mut targets: Vec<TalosTarget>) -> Vec<TalosTarget> {
    let mut claims: HashMap<IpAddr, usize> = HashMap::with_capacity(targets.len());
    for index in 0..targets.len() {
        let Some(&address) = targets[index].addresses.first() else { continue };
        let first = *claims.entry(address).or_insert(index);
        for (own, other) in [(index, first), (first, index)] {
            if own != other && targets[own].address.is_ok() {
                targets[own].address = Err(AddressError::Duplicate { other: targets[other].name.clone(), address });
            }
        }
    }
    targets
}

fn addresses(node: &Value) -> Vec<IpAddr> {
    let mut found = Vec::new();
    for kind in ["InternalIP", "ExternalIP"] {
        let entries =
            node["status"]["addresses"].as_array().into_iter().flatten().filter(|entry| entry["type"] == kind);
        for address in entries.filter_map(|entry| entry["address"].as_str()?.parse().ok()) {
            if !found.contains(&address) {
                found.push(address);
            }
        }
    }
    found
}
