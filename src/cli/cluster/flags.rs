//! Checks the values of flags.

use std::time::Duration;

use crate::api::time::{TimeError, parse_duration};
use crate::api::{CLUSTER_NAME_RULE, Minor, Version, is_cluster_name};
use crate::facts::split_approval;

#[derive(Debug, thiserror::Error)]
pub enum FlagError {
    #[error(transparent)]
    Duration(#[from] TimeError),
    #[error("a Lease lasts at least 1s")]
    ShortLease,
    #[error("write the name of a Secret, with no namespace")]
    SecretName,
    #[error("write a version, such as v1.13.2, or a minor, such as v1.13")]
    Approval,
    #[error("{CLUSTER_NAME_RULE}")]
    ClusterName,
}

pub fn lease_duration(text: &str) -> Result<Duration, FlagError> {
    let duration = parse_duration(text)?.to_std().ok();
    duration.filter(|duration| duration.as_secs() > 0).ok_or(FlagError::ShortLease)
}

pub fn secret_name(text: &str) -> Result<String, FlagError> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid = text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '.');
    valid.then(|| text.to_owned()).ok_or(FlagError::SecretName)
}

pub fn approval(text: &str) -> Result<String, FlagError> {
    let valid = split_approval(text)
        .is_some_and(|(version, _)| version.parse::<Version>().is_ok() || version.parse::<Minor>().is_ok());
    valid.then(|| text.to_owned()).ok_or(FlagError::Approval)
}

pub fn cluster_name(text: &str) -> Result<String, FlagError> {
    is_cluster_name(text).then(|| text.to_owned()).ok_or(FlagError::ClusterName)
}
