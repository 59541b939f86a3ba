//! What must hold for a patch to any machine config.

use serde_json::{Value, json};

use super::Component;
use super::component::version_of;
use super::config::{Patch, set_version};
use crate::api::Version;
use crate::talos::MachineConfig;

const TO: Version = Version::new(1, 34, 2);
const ALL: [Component; 5] =
    [Component::ApiServer, Component::ControllerManager, Component::Scheduler, Component::Proxy, Component::Kubelet];

/// The input is a config, or what follows the first line of one.
pub fn patch(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let text = if text.contains("version:") { text.to_owned() } else { format!("version: v1alpha1\n{text}") };
    compare_patches(&text);
}

/// Whatever is accepted must differ in the one field, also to a reader of typed values. Counts the comparisons.
fn compare_patches(text: &str) -> usize {
    let read = |text: &str| serde_saphyr::from_multiple::<Value>(text).ok();
    let (config, before) = (MachineConfig::new(text.into()), read(text));
    let mut compared = 0;
    for component in ALL {
        let Ok(Patch { image, config: new }) = set_version(&config, component, None, &TO) else { continue };
        let new = new.unwrap_or_else(|| config.clone());
        assert_eq!(version_of(&image), Some(TO));
        let again = set_version(&new, component, None, &TO).unwrap();
        assert!(again.config.is_none() && again.image == image, "{component:?} is patched twice in\n{text}");
        let Some(mut expected) = before.clone() else { continue };
        match expected.iter_mut().find(|document| document["kind"] == component.document()) {
            Some(own) => own["image"] = json!(image),
            None => {
                let is_main = |it: &&mut Value| it["version"] == "v1alpha1" && it.get("kind").is_none();
                let main = expected.iter_mut().find(is_main).unwrap();
                *component.path().iter().fold(main, |value, key| &mut value[key]) = json!(image);
            }
        }
        assert_eq!(read(new.expose()), Some(expected), "{component:?} in\n{text}");
        compared += 1;
    }
    compared
}

#[test]
fn a_config_that_is_damaged_at_random_is_refused_or_patched_well() {
    let sample = "# é\nversion: v1alpha1\nmachine:\n  token: 'a.b' # c\n  kubelet:\n    image: m/kubelet:v1.33.0-fat\n\
        cluster:\n  apiServer: &a\n    image: \"m/kube-apiserver:v1.33.0\"\n    certSANs: [x, y]\n  proxy: {mode: ipvs}\n  \
        scheduler:\n  note: |\n    image: no\n---\nkind: KubeControllerManagerConfig\nimage: m/cm:v1.33.0\n";
    let pieces = [
        "\n", "  ", " ", "#", ": ", "{", "}", "*a", "&b ", "- ", "? ", "'", "\"", "|", "~", "---\n", "<<: *a\n",
        "\r\n", "!x ",
    ];
    let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let mut text = sample.to_owned();
        for _ in 0..random.usize(0..3) {
            let start = text.floor_char_boundary(random.usize(..text.len()));
            let end = text.floor_char_boundary(start + random.usize(..3) * random.usize(..8));
            text.replace_range(start..end, if random.bool() { "" } else { pieces[random.usize(..pieces.len())] });
        }
        compared += compare_patches(&text);
    }
    assert!(compared > 500, "{compared}");
}
