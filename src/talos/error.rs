//! Why a call failed, in the kinds that callers act on.

use tonic::{Code, Status};

/// From a changing call, every kind but `OutcomeUnknown` and `InstallerFailed` means that it was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The talosconfig cannot be read or used.
    #[error("{0}")]
    Config(String),
    /// No endpoint answers, or the node does not.
    #[error("unreachable: {0}")]
    Unreachable(String),
    /// An expired certificate, or one that the other side does not trust.
    #[error("tls: {0}")]
    Tls(String),
    /// The certificate lacks the role.
    #[error("permission denied: {0}")]
    PermissionDenied(String),
    /// This node has no such method or resource type, so the fact is absent.
    #[error("not supported by this node: {0}")]
    Unsupported(String),
    /// There is no such resource, file or image.
    #[error("not found: {0}")]
    NotFound(String),
    /// Talos answered with an error.
    #[error("refused by Talos: {0}")]
    Refused(String),
    /// `MachineService.Upgrade` could not get its installer, which may well exist.
    #[error("the installer could not be pulled: {0}")]
    PullFailed(String),
    /// The installer ran and did not succeed.
    #[error("the installer exited with code {code}: {cause}")]
    InstallerFailed { code: i32, cause: &'static str },
    /// Talos answered a read with something that cannot be understood.
    #[error("unexpected reply: {0}")]
    Malformed(String),
    /// A changing call may or may not have taken effect. Look at the node before doing anything else.
    #[error("outcome unknown: {0}")]
    OutcomeUnknown(String),
}

impl Error {
    /// Classifies a status that the other side sent.
    pub(super) fn from_status(status: &Status) -> Self {
        let message = printable(status.message());
        match status.code() {
            // The proxy's own handshake with the node failed.
            Code::Unavailable if message.contains("x509:") || message.contains("tls:") => Self::Tls(message),
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled => Self::Unreachable(message),
            Code::PermissionDenied if message.contains("is not supported") => Self::Unsupported(message),
            Code::PermissionDenied | Code::Unauthenticated => Self::PermissionDenied(message),
            Code::Unimplemented => Self::Unsupported(message),
            Code::NotFound => Self::NotFound(message),
            _ => Self::Refused(message),
        }
    }

    /// Older versions of Talos give a missing file no code of its own.
    pub(super) fn is_missing_file(&self) -> bool {
        matches!(self, Self::NotFound(_))
            || matches!(self, Self::Refused(it) if it.contains("no such file or directory"))
    }

    /// A worker's apid answers only for its own node.
    pub(super) fn is_from_a_worker(&self) -> bool {
        matches!(self, Self::PermissionDenied(message) if message.contains("no request forwarding"))
    }

    pub(super) fn missing(what: &str) -> Self {
        Self::Malformed(format!("it has no {what}"))
    }
}

/// Talos quotes a machine config when it complains about one. So none of its words are passed on, only ours.
pub(super) fn known_cause(complaint: &str) -> &'static str {
    const CAUSES: [(&str, &str); 9] = [
        ("not authorized", "the role os:admin is needed"),
        ("too old to be used with Talos", "the Kubernetes version is too old for this Talos version"),
        ("too new to be used with Talos", "the Kubernetes version is too new for this Talos version"),
        ("too old to upgrade", "the running Talos version is too old to upgrade to this one"),
        ("too new to downgrade", "the running Talos version is too new to downgrade to this one"),
        ("can't be applied in immediate mode", "the change needs a reboot"),
        ("already in progress", "another change is in progress"),
        ("no space left", "the disk is full"),
        ("unknown keys found", "the machine config has fields that this Talos version does not know"),
    ];
    let known = CAUSES.iter().find(|(phrase, _)| complaint.contains(phrase));
    known.map_or("the details are withheld because they may quote the machine config", |(_, cause)| cause)
}

/// An error with its causes, on one line.
pub(super) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<_> = std::iter::successors(Some(error), |e| e.source()).map(ToString::to_string).collect();
    causes.dedup();
    printable(&causes.join(": "))
}

fn printable(text: &str) -> String {
    text.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_that_talos_lacks_is_not_a_missing_role() {
        let lacking = Status::permission_denied(r#"resource type "BootIDs.runtime.talos.dev" is not supported"#);
        assert!(matches!(Error::from_status(&lacking), Error::Unsupported(_)));
        assert!(matches!(Error::from_status(&Status::permission_denied("not authorized")), Error::PermissionDenied(_)));
    }

    #[test]
    fn a_message_stays_on_one_line_without_escapes() {
        assert_eq!(Error::from_status(&Status::unknown("a\n\x1b[2Jb")), Error::Refused("a [2Jb".into()));
    }
}
