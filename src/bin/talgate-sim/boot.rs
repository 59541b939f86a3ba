//! The two boot entries of a disk, and what an installer writes into one.

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::registry::{EMPTY_SCHEMATIC, Installer};
use crate::version;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bootloader {
    Grub,
    SdBoot,
}

#[derive(Clone, Default)]
pub struct Entry {
    /// Tells two installs of one version apart.
    pub serial: u32,
    pub version: String,
    pub schematic: String,
    /// The host of the Image Factory that made it.
    pub factory: String,
    pub extensions: Vec<String>,
    pub platform: String,
    /// Those that came from the machine config.
    pub kernel_args: Vec<String>,
}

pub struct Disk {
    pub bootloader: Bootloader,
    /// What the next boot starts.
    pub default: Entry,
    pub other: Option<Entry>,
}

/// Which call started an installer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Machine { preserve: bool },
    Lifecycle,
}

impl Entry {
    /// The name and version of each extension. The schematic is one.
    pub fn layers(&self) -> impl Iterator<Item = (&str, &str)> {
        let schematic = (!self.schematic.is_empty()).then_some(("schematic", self.schematic.as_str()));
        self.extensions.iter().map(|name| (name.as_str(), "v1.0.0")).chain(schematic)
    }

    pub fn factory_url(&self) -> String {
        format!("https://{}/", self.factory)
    }

    /// As sd-boot names it.
    pub fn file_name(&self) -> String {
        format!("Talos-{}.efi", self.version)
    }
}

impl Disk {
    /// An installer keeps the default entry, not the one that runs, and overwrites the other.
    pub fn write(&mut self, entry: Entry) {
        let serial = 1 + self.entries().map(|entry| entry.serial).max().unwrap_or_default();
        self.other = Some(std::mem::replace(&mut self.default, Entry { serial, ..entry }));
    }

    /// Whether there was another entry to make the default.
    pub fn revert(&mut self) -> bool {
        self.other.as_mut().map(|other| std::mem::swap(other, &mut self.default)).is_some()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        std::iter::once(&self.default).chain(&self.other)
    }

    /// What an installer would write. `extensions` are those of its schematic.
    pub fn prepare(
        &self,
        installer: &Installer,
        extensions: Vec<String>,
        running: &Entry,
        config: &Config,
        caller: Caller,
    ) -> Entry {
        let mut entry = Entry { version: installer.version.into(), ..running.clone() };
        match installer.schematic {
            None if installer.is_stock() => (entry.schematic, entry.extensions) = Default::default(),
            Some(EMPTY_SCHEMATIC) => (entry.schematic, entry.extensions) = (EMPTY_SCHEMATIC.into(), Vec::new()),
            Some(id) if id != running.schematic => (entry.schematic, entry.extensions) = (id.into(), extensions),
            _ => {}
        }
        if entry.schematic != running.schematic {
            entry.factory = installer.host.into();
        }
        // The kernel's command line is either the image's own, or one that the installer puts together for GRUB.
        let minor = version::minor(installer.version);
        let is_the_images =
            self.bootloader == Bootloader::SdBoot || (config.grub_uses_uki_cmdline && minor >= Some(12));
        if let Some(platform) = installer.platform().filter(|_| is_the_images && minor >= Some(10)) {
            entry.platform = platform.into();
        }
        let passed = !is_the_images && caller != Caller::Lifecycle;
        entry.kernel_args = if passed { config.kernel_args.clone() } else { Vec::new() };
        entry
    }
}
