//! Versions, image tags, and the ranges that Talos enforces.

/// The minor of `v1.12.6`, or of `v1.35.0-slim`.
pub fn minor(version: &str) -> Option<u32> {
    let (minor, patch) = version.strip_prefix("v1.")?.split_once('.')?;
    patch.starts_with(|c: char| c.is_ascii_digit()).then(|| minor.parse().ok())?
}

/// The minor and the patch.
pub fn numbers(version: &str) -> Option<(u32, u32)> {
    Some((minor(version)?, version.split(['.', '-']).nth(2)?.parse().ok()?))
}

/// What a Talos release runs where the machine config names no image.
pub fn default_kubernetes(talos: &str) -> String {
    /// From Talos 1.5, the patch of Kubernetes for each patch of a minor.
    const PATCHES: [&[u32]; 9] = [
        &[0, 0, 1, 2, 2, 3],
        &[0, 0, 0, 1, 1, 2, 2, 3, 7],
        &[0, 0, 1, 1, 1, 1, 3, 5],
        &[1, 1, 2, 2, 4],
        &[0, 0, 0, 1, 2, 3, 4],
        &[0, 0, 0, 1, 1, 2, 3, 4, 6],
        &[0, 0, 1],
        &[0, 0, 0, 0, 0, 2, 2, 4],
        &[0, 0, 0, 1, 1, 2, 2, 2, 2, 3],
    ];
    let (minor, patch) = numbers(talos).unwrap_or_default();
    let patches = minor.checked_sub(5).and_then(|index| PATCHES.get(index as usize)).copied().unwrap_or_default();
    format!("v1.{}.{}", minor + 23, patches.get(patch as usize).or(patches.last()).unwrap_or(&0))
}

/// An image's repository and tag.
pub fn split_image(image: &str) -> (&str, &str) {
    let image = image.split_once('@').map_or(image, |(name, _)| name);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"))
}

/// The version that a component started from this image reports.
pub fn of_image(image: &str) -> &str {
    split_image(image).1.trim_end_matches("-slim").trim_end_matches("-fat")
}

/// What the installer of `target` says when it runs on `host`.
pub fn check_upgrade(host: &str, target: &str) -> Result<(), String> {
    let (Some(from), Some(to)) = (minor(host), minor(target)) else { return Ok(()) };
    let reach = if to == 9 { 1 } else { 2 };
    if from + reach < to {
        return Err(format!("host version {host} is too old to upgrade to Talos {target}"));
    }
    if from > to + 1 {
        return Err(format!("host version {host} is too new to downgrade to Talos {target}"));
    }
    Ok(())
}

/// From 1.11, when Talos began to check, each minor takes six of Kubernetes.
pub fn check_kubernetes(talos: &str, kubernetes: &str) -> Result<(), String> {
    let (Some(host @ 11..), Some(wanted)) = (minor(talos), minor(kubernetes)) else { return Ok(()) };
    match wanted {
        _ if wanted < host + 18 => Err("old"),
        _ if wanted > host + 23 => Err("new"),
        _ => Ok(()),
    }
    .map_err(|age| format!("version of Kubernetes {kubernetes} is too {age} to be used with Talos {talos}"))
}
