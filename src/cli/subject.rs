//! The node that `eval` and `explain` are asked about.

use std::sync::Arc;

use super::stop::Stop;
use crate::api::{Diagnostic, Node, closest};
use crate::facts::Cluster;
use crate::report::words::fold;

pub fn find_node<'a>(cluster: &'a Cluster, name: &str) -> Result<&'a Arc<Node>, Stop> {
    cluster.find(name).map(|id| cluster.node(id)).ok_or_else(|| {
        let names = || cluster.nodes().iter().map(|node| node.name.as_str());
        let help = match closest(name, names()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if cluster.nodes().is_empty() => "they have no nodes at all".to_owned(),
            None => format!("the nodes are {}", fold(names(), 10)),
        };
        Diagnostic::error(format!("the facts have no node `{name}`")).help(help).into()
    })
}
