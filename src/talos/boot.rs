//! Reads which version a node would boot next. Only sd-boot shows that, in an EFI variable.

use super::{Client, Error};

const SYSTEMD: &str = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";

impl Client {
    /// The version tag of the default boot entry. `None` with GRUB, and before an installer has set one. Needs
    /// `os:admin`.
    pub async fn default_boot_entry(&self, node: &str) -> Result<Option<String>, Error> {
        // The default outlives a change of bootloader. This one is set by each start of sd-boot.
        if self.efi_variable(node, "LoaderEntrySelected").await?.is_none() {
            return Ok(None);
        }
        Ok(self.efi_variable(node, "LoaderEntryDefault").await?.and_then(|bytes| entry_version(&bytes)))
    }

    async fn efi_variable(&self, node: &str, name: &str) -> Result<Option<Vec<u8>>, Error> {
        match self.file(node, &format!("/sys/firmware/efi/efivars/{name}-{SYSTEMD}")).await {
            Err(error) if error.is_missing_file() => Ok(None),
            found => found.map(Some),
        }
    }
}

/// After four bytes of attributes comes a name in UTF-16, such as `Talos-v1.13.9~1.efi`.
fn entry_version(variable: &[u8]) -> Option<String> {
    let units = variable.get(4..)?.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair));
    let name = String::from_utf16(&units.take_while(|unit| *unit != 0).collect::<Vec<_>>()).ok()?.to_lowercase();
    name.strip_prefix("talos-")?.strip_suffix(".efi")?.split('~').next().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_version_from_an_entrys_name() {
        let version = |name: &str| {
            let units = [7, 0].into_iter().chain(name.encode_utf16()).chain([0]);
            entry_version(&units.flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        };
        assert_eq!(version("Talos-v1.13.9.efi").as_deref(), Some("v1.13.9"));
        assert_eq!(version("talos-v1.14.0-rc.1~2.efi").as_deref(), Some("v1.14.0-rc.1"));
        assert_eq!([version("arch.conf"), version(""), entry_version(&[7])], [None, None, None]);
    }
}
