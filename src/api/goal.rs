//! Why a step is taken.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// docs/contributing/extending.md lists what a new one needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Goal {
    #[default]
    Version,
    Image,
    Reboot,
}

impl Goal {
    /// The first that a node has not met names its step.
    pub const ALL: [Self; 3] = [Self::Version, Self::Image, Self::Reboot];

    /// Whether a Talos step for it writes an image.
    pub fn installs(self) -> bool {
        match self {
            Self::Version | Self::Image => true,
            Self::Reboot => false,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Version => "Version",
            Self::Image => "Image",
            Self::Reboot => "Reboot",
        }
    }
}
