//! Where each Node's Talos API is.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde_json::Value;

use crate::api::kubernetes::is_control_plane;

/// A Node, as far as it takes to ask Talos about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: String,
    pub control_plane: bool,
    /// The `node` of a Talos call, or why this Node has none that can be trusted.
    pub address: Result<String, String>,
    /// Every address, each once, internal ones first.
    pub addresses: Vec<IpAddr>,
}

/// Takes every Node, because two with one address cannot be told apart.
pub fn targets(nodes: &[Arc<Value>]) -> Vec<Target> {
    let all: Vec<_> =
        nodes.iter().map(|node| (node["metadata"]["name"].as_str().unwrap_or(""), addresses(node))).collect();
    let mut claims: HashMap<IpAddr, Vec<&str>> = HashMap::new();
    for (name, addresses) in &all {
        if let Some(&first) = addresses.first() {
            claims.entry(first).or_default().push(name);
        }
    }
    let target = |(node, (name, addresses)): (&Arc<Value>, &(&str, Vec<IpAddr>))| {
        let address = addresses.first().ok_or_else(|| "the Node has no InternalIP or ExternalIP".to_owned());
        let address = address.and_then(|address| match claims[address].iter().find(|other| *other != name) {
            Some(other) => {
                Err(format!("the Node {other} has the same address, {address}; delete the one that is stale"))
            }
            None => Ok(address.to_string()),
        });
        Target {
            name: (*name).to_owned(),
            control_plane: is_control_plane(node),
            address,
            addresses: addresses.clone(),
        }
    };
    nodes.iter().zip(&all).map(target).collect()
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
