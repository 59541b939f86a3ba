//! The Kubernetes components whose images a machine config names.

use serde_json::Value;

use crate::api::Version;
use crate::talos::{ImageStore, Resource};

/// Flavours of the kubelet image.
const SUFFIXES: [&str; 2] = ["-fat", "-slim"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    ApiServer,
    ControllerManager,
    Scheduler,
    Proxy,
    Kubelet,
}

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Proxy => "kube-proxy",
            Self::Kubelet => "kubelet",
        }
    }

    /// Where the v1alpha1 document names the image.
    pub fn path(self) -> [&'static str; 3] {
        match self {
            Self::ApiServer => ["cluster", "apiServer", "image"],
            Self::ControllerManager => ["cluster", "controllerManager", "image"],
            Self::Scheduler => ["cluster", "scheduler", "image"],
            Self::Proxy => ["cluster", "proxy", "image"],
            Self::Kubelet => ["machine", "kubelet", "image"],
        }
    }

    /// The kind of its own document, from Talos 1.14.
    pub(super) fn document(self) -> &'static str {
        match self {
            Self::ApiServer => "KubeAPIServerConfig",
            Self::ControllerManager => "KubeControllerManagerConfig",
            Self::Scheduler => "KubeSchedulerConfig",
            Self::Proxy => "KubeProxyConfig",
            Self::Kubelet => "KubeletConfig",
        }
    }

    pub(super) fn store(self) -> ImageStore {
        if self == Self::Kubelet { ImageStore::System } else { ImageStore::Cri }
    }

    /// The image at `version`: from the mirror if one is given, or else from where the present one is.
    pub(super) fn image(self, present: Option<&str>, mirror: Option<&str>, version: &Version) -> String {
        let (repository, tag) = present.map(split).unzip();
        let suffix = SUFFIXES.into_iter().find(|suffix| tag.is_some_and(|tag| tag.ends_with(suffix)));
        let repository = match (mirror, repository) {
            (Some(mirror), _) => format!("{}/{}", mirror.trim_end_matches('/'), self.name()),
            (None, Some(repository)) => repository.to_owned(),
            (None, None) if self == Self::Kubelet => "ghcr.io/siderolabs/kubelet".to_owned(),
            (None, None) => format!("registry.k8s.io/{}", self.name()),
        };
        format!("{repository}:{version}{}", suffix.unwrap_or_default())
    }
}

/// The repository and the tag, without a digest. A colon before the last slash is a registry's port.
fn split(image: &str) -> (&str, &str) {
    let named = image.split_once('@').map_or(image, |(named, _)| named);
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, ""))
}

/// A container runtime may report an image under any of its repositories, so only the tag is compared.
pub fn version_of(image: &str) -> Option<Version> {
    let tag = split(image).1;
    SUFFIXES.iter().find_map(|suffix| tag.strip_suffix(suffix)).unwrap_or(tag).parse().ok()
}

pub const PROXY_MANIFEST: &str = "10-kube-proxy";

pub fn has_proxy(manifests: &[Resource<Vec<Value>>]) -> bool {
    manifests.iter().any(|manifest| manifest.id == PROXY_MANIFEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_repository_and_the_flavour() {
        let next = |present, mirror| Component::Kubelet.image(present, mirror, &Version::new(1, 34, 2));
        assert_eq!(next(None, None), "ghcr.io/siderolabs/kubelet:v1.34.2");
        assert_eq!(next(Some("mirror:5000/a/kubelet:v1.33.0-slim"), None), "mirror:5000/a/kubelet:v1.34.2-slim");
        assert_eq!(next(Some("mirror:5000/kubelet"), None), "mirror:5000/kubelet:v1.34.2");
        assert_eq!(next(Some("m/kubelet:v1.33.0-fat@sha256:ab"), None), "m/kubelet:v1.34.2-fat");
        assert_eq!(next(Some("m/kubelet@sha256:ab"), None), "m/kubelet:v1.34.2");
        assert_eq!(next(Some("m/kubelet:v1.33.0-fat"), Some("other/k8s/")), "other/k8s/kubelet:v1.34.2-fat");
    }

    #[test]
    fn reads_the_version_from_the_tag_alone() {
        assert_eq!(version_of("m:5000/kubelet:v1.33.0-slim@sha256:ab"), Some(Version::new(1, 33, 0)));
        assert_eq!(version_of("sha256:ab"), None);
        assert_eq!(version_of("m:5000/kubelet"), None);
    }
}
