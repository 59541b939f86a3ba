//! Each control plane's etcd member.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use futures::future::join_all;

use super::TalosTarget;
use super::machine::fact;
use crate::api::{Etcd, Fact};
use crate::talos::{Client, Error, EtcdAlarm, EtcdMember, EtcdStatus};

/// By the name of the control plane.
pub type EtcdFacts = BTreeMap<String, Fact<Etcd>>;

/// What one control plane answered.
pub(super) struct EtcdReplies<'a> {
    pub target: &'a TalosTarget,
    pub status: Result<EtcdStatus, Error>,
    pub members: Result<Vec<EtcdMember>, Error>,
    pub alarms: Result<Vec<EtcdAlarm>, Error>,
}

#[derive(Debug, thiserror::Error)]
enum MemberMismatch {
    #[error("the control plane {0} has no etcd member of its own")]
    NoMember(String),
    #[error("the etcd member {id:x} ({hostname}) is no control-plane Node")]
    NoNode { id: u64, hostname: String },
}

/// Asks every control plane among `targets`, which must hold them all.
pub async fn observe_etcd(client: &Client, targets: &[TalosTarget]) -> EtcdFacts {
    let replies = targets.iter().filter(|target| target.control_plane).map(|target| async move {
        let (status, members, alarms) = match &target.address {
            Ok(node) => tokio::join!(client.etcd_status(node), client.etcd_members(node), client.etcd_alarms(node)),
            Err(cause) => {
                let error = Error::Unreachable(cause.to_string());
                (Err(error.clone()), Err(error.clone()), Err(error))
            }
        };
        EtcdReplies { target, status, members, alarms }
    });
    judge(&join_all(replies).await)
}

pub(super) fn judge(replies: &[EtcdReplies<'_>]) -> EtcdFacts {
    let shared =
        membership(replies).and_then(|members| alarms(replies).map(|alarms| (members.clone(), alarms.clone())));
    let etcd = |(index, reply): (usize, &EtcdReplies<'_>)| {
        (reply.target.name.clone(), shared.map(|(members, alarms)| member_facts(reply, members[index], alarms)))
    };
    replies.iter().enumerate().map(etcd).collect()
}

fn member_facts(reply: &EtcdReplies<'_>, member: &EtcdMember, alarms: &[&EtcdAlarm]) -> Etcd {
    let status = reply.status.as_ref().ok();
    let own = alarms.iter().filter(|alarm| alarm.member_id == member.id || alarm.member_id == 0);
    Etcd {
        healthy: match &reply.status {
            // Talos answered, and its etcd did not.
            Err(Error::Refused(_)) => Fact::Known(false),
            status => fact(status.clone()).map(|status| status.errors.is_empty() && status.leader != 0),
        },
        leader: status.is_some_and(|status| status.leader == member.id),
        learner: member.learner || status.is_some_and(|status| status.learner),
        alarms: own.map(|alarm| alarm.name.clone()).collect::<BTreeSet<_>>().into_iter().collect(),
    }
}

/// Any member knows the alarms of all.
fn alarms<'a>(replies: &'a [EtcdReplies<'_>]) -> Fact<Vec<&'a EtcdAlarm>> {
    let answers: Vec<_> = replies.iter().filter_map(|reply| reply.alarms.as_ref().ok()).collect();
    match replies.iter().find_map(|reply| reply.alarms.clone().err()).filter(|_| answers.is_empty()) {
        Some(error) => fact(Err(error)),
        None => Fact::Known(answers.into_iter().flatten().collect()),
    }
}

/// Each control plane's own member. Every list that was given must match the control planes one to one.
fn membership<'a>(replies: &'a [EtcdReplies<'_>]) -> Fact<Vec<&'a EtcdMember>> {
    let lists = replies.iter().filter_map(|reply| reply.members.as_ref().ok());
    let paired: Result<Vec<_>, _> = lists.map(|members| pair(replies, members)).collect();
    match paired.map(|paired| paired.into_iter().next()) {
        Ok(Some(members)) => Fact::Known(members),
        Err(mismatch) => Fact::unknown(format_args!("{mismatch}; see `talosctl etcd members`")),
        Ok(None) => {
            let causes = replies.iter().filter_map(|reply| Some((&reply.target.name, reply.members.as_ref().err()?)));
            let causes: Vec<_> = causes.map(|(name, error)| format!("{name}: {error}")).collect();
            Fact::unknown(format_args!("no control plane lists etcd's members ({})", causes.join("; ")))
        }
    }
}

fn pair<'a>(replies: &[EtcdReplies<'_>], members: &'a [EtcdMember]) -> Result<Vec<&'a EtcdMember>, MemberMismatch> {
    let mut unclaimed: Vec<_> = members.iter().collect();
    let mut paired = Vec::new();
    for reply in replies {
        let found = match &reply.status {
            Ok(status) => unclaimed.iter().position(|member| member.id == status.member_id),
            Err(_) => (unclaimed.iter().position(|member| has_address(member, reply.target)))
                .or_else(|| unclaimed.iter().position(|member| has_name(member, reply.target))),
        };
        let index = found.ok_or_else(|| MemberMismatch::NoMember(reply.target.name.clone()))?;
        paired.push(unclaimed.remove(index));
    }
    match unclaimed.first() {
        Some(extra) => Err(MemberMismatch::NoNode { id: extra.id, hostname: extra.hostname.clone() }),
        None => Ok(paired),
    }
}

fn has_address(member: &EtcdMember, target: &TalosTarget) -> bool {
    let host = |url: &String| url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    member.peer_urls.iter().filter_map(host).any(|address| target.addresses.contains(&address))
}

/// A Node's name is the hostname in lower case, with `-` for `_`, and perhaps with its domain.
fn has_name(member: &EtcdMember, target: &TalosTarget) -> bool {
    let hostname = member.hostname.to_lowercase().replace('_', "-");
    target.name == hostname || target.name.split('.').next() == Some(&hostname)
}
