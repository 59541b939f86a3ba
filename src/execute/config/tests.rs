use super::*;

const TO: Version = Version::new(1, 34, 2);
const SCHEDULER: &str = "registry.k8s.io/kube-scheduler:v1.34.2";

fn patched(text: &str, component: Component) -> Result<String, Unpatchable> {
    let patch = set_version(&MachineConfig::new(text.into()), component, None, &TO)?;
    Ok(patch.config.expect("the image changes").expose().into())
}

/// The text after `version: v1alpha1`, before and after the scheduler's image is set. `@` stands for the new image.
#[track_caller]
fn edits(before: &str, after: &str) {
    let whole = |rest: &str| format!("version: v1alpha1\n{}", rest.replace('@', SCHEDULER));
    assert_eq!(patched(&whole(before), Component::Scheduler), Ok(whole(after)));
}

#[track_caller]
fn refuses(rest: &str, why: Unpatchable) {
    assert_eq!(patched(&format!("version: v1alpha1\n{rest}"), Component::Scheduler), Err(why));
}

#[test]
fn replaces_the_value_and_keeps_its_spelling() {
    let old = "registry.k8s.io/kube-scheduler:v1.33.0";
    for form in ["@", "'@'", "\"@\"", "@   # é pinned", "!!str @", "&unused @", "\n      @", ">-\n      @"] {
        let whole =
            |image| format!("# ünï\ncluster:\n  scheduler:\n    image: {}\n    x: 010\n", form.replace('@', image));
        edits(&whole(old), &whole(SCHEDULER));
    }
}

#[test]
fn inserts_what_is_missing() {
    edits(
        "cluster:\n    scheduler:\n        # why\n        a: b\n",
        "cluster:\n    scheduler:\n        # why\n        image: @\n        a: b\n",
    );
    edits("cluster:\n  id: x\n", "cluster:\n  scheduler:\n    image: @\n  id: x\n");
    edits("cluster:\r\n  id: x\r\n", "cluster:\r\n  scheduler:\r\n    image: @\r\n  id: x\r\n");
    edits("cluster:\n  scheduler: {}\n", "cluster:\n  scheduler: {\"image\": \"@\"}\n");
    edits("cluster: {id: x}\n", "cluster: {\"scheduler\": {\"image\": \"@\"}, id: x}\n");
    edits("cluster:\n  scheduler: # none\n  id: x\n", "cluster:\n  scheduler: {\"image\": \"@\"} # none\n  id: x\n");
    edits("cluster:\n  scheduler: null\n", "cluster:\n  scheduler: {\"image\": \"@\"}\n");
    edits("cluster:\n  scheduler: ~\n", "cluster:\n  scheduler: {\"image\": \"@\"}\n");
    edits("cluster:\n  scheduler:\n    image:", "cluster:\n  scheduler:\n    image: \"@\"");
    edits("cluster:\n  scheduler:\n    image: \"\"\n", "cluster:\n  scheduler:\n    image: \"@\"\n");
}

#[test]
fn prefers_the_components_own_document() {
    let own = "machine: {}\n---\napiVersion: v1alpha1\nkind: KubeSchedulerConfig\n";
    edits(&format!("{own}image: registry.k8s.io/kube-scheduler:v1.33.0\n"), &format!("{own}image: @\n"));
    edits(own, &own.replace("---\n", "---\nimage: @\n"));
    let kubelet = patched(&format!("version: v1alpha1\n{own}"), Component::Kubelet).unwrap();
    assert!(kubelet.contains(r#"machine: {"kubelet": {"image": "ghcr.io/siderolabs/kubelet:v1.34.2"}}"#), "{kubelet}");
}

#[test]
fn names_the_installer_where_the_config_keeps_it() {
    for before in [
        "machine:\n  install:\n    image: @\n",
        "machine: {}\n---\nkind: UnattendedInstallConfig\ninstaller: {image: '@'}\n",
    ] {
        let config = |image| MachineConfig::new(format!("version: v1alpha1\n{}", before.replace('@', image)));
        assert!(set_installer(&config("a:v1"), "f.example/b:v2").unwrap().config == Some(config("f.example/b:v2")));
    }
}

#[test]
fn is_not_misled_by_text_that_looks_like_the_field() {
    let decoy = "  inlineManifests:\n    - contents: |\n        ---\n        scheduler:\n          image: a:v1.0.0\n";
    edits(&format!("cluster:\n{decoy}"), &format!("cluster:\n  scheduler:\n    image: @\n{decoy}"));
}

#[test]
fn sends_nothing_when_the_image_is_there() {
    let config = MachineConfig::new(format!("version: v1alpha1\ncluster:\n  scheduler:\n    image: {SCHEDULER}\n"));
    assert!(set_version(&config, Component::Scheduler, None, &TO).unwrap().config.is_none());
}

#[test]
fn refuses_what_it_cannot_change_alone() {
    refuses("cluster:\n  scheduler:\n    image: &i a:v1.0.0\n  proxy:\n    image: *i\n", Unpatchable::Entangled);
    refuses("cluster:\n  proxy: &p\n    a: b\n  scheduler: *p\n", Unpatchable::Entangled);
    refuses("cluster:\n  proxy: &p\n    image: a:v1.0.0\n  scheduler:\n    <<: *p\n", Unpatchable::Entangled);
    refuses("cluster:\n  scheduler: {}\n  scheduler: {}\n", Unpatchable::Ambiguous);
    refuses("---\nversion: v1alpha1\n", Unpatchable::Ambiguous);
    refuses("? !x version\n", Unpatchable::Ambiguous);
    refuses("<<: {!x version: a}\n", Unpatchable::Ambiguous);
    refuses("cluster: {!x scheduler: {}, <<: {scheduler: {}}}\n", Unpatchable::Ambiguous);
    refuses("---\nkind: HostnameConfig\nkind: KubeSchedulerConfig\n", Unpatchable::Ambiguous);
    refuses("cluster:\n  scheduler: []\n", Unpatchable::UnexpectedForm);
    refuses("cluster:\n  scheduler: off\n", Unpatchable::UnexpectedForm);
    refuses("cluster:\n  scheduler:\n    image: {a: b}\n", Unpatchable::UnexpectedForm);
    refuses("cluster: [\n", Unpatchable::Unreadable);
    assert_eq!(patched("kind: HostnameConfig\n", Component::Kubelet), Err(Unpatchable::NoDocument));
    let config = MachineConfig::new("version: v1alpha1\n".into());
    let injected = set_version(&config, Component::Kubelet, Some("a\ndebug: true #"), &TO);
    assert_eq!(injected.unwrap_err(), Unpatchable::BadImage);
}
