//! `scripts/release`, and the Action's download of what it packs.

use super::sh;
use crate::support::{Output, Workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A copy of the files that a release reads, committed.
fn checkout() -> Workspace {
    let workspace = Workspace::new().file("tests/fixtures/old.yaml", "old");
    sh(&workspace, r#"cp -R "$ROOT"/{Cargo.toml,LICENSE,action,charts,scripts} .; commit"#).exits(0);
    workspace
}

#[test]
fn the_tag_the_crate_and_the_chart_must_agree() {
    let check = format!("scripts/release check v{VERSION}");
    sh(&checkout(), &check).exits(0);
    sh(&checkout(), "scripts/release check v99.0.0").exits(1).says("but Cargo.toml has");
    sh(&checkout(), "scripts/release check 'v1.0.0; true'").exits(1).says("a tag looks like");
    for field in ["version", "appVersion"] {
        let edit = format!("sed -i.old 's/^{field}: .*/{field}: 99.0.0/' charts/talgate/Chart.yaml");
        sh(&checkout(), &format!("{edit}; {check}")).exits(1).says(&format!("Chart.yaml has {field}: 99.0.0"));
    }
}

#[test]
fn a_released_fixture_may_not_change() {
    let after = |edit: &str| {
        sh(
            &checkout(),
            &format!("git tag v0.0.1; (cd tests/fixtures; {edit}); commit; scripts/release check v{VERSION}"),
        )
    };
    after("echo new >new.yaml").exits(0);
    for edit in ["echo more >>old.yaml", "rm old.yaml", "mv old.yaml new.yaml"] {
        after(edit).exits(1).says("fixtures of v0.0.1").says("tests/fixtures/old.yaml");
    }
    let trial = format!("git tag v0.0.1-rc.1; rm tests/fixtures/old.yaml; commit; scripts/release check v{VERSION}");
    sh(&checkout(), &trial).exits(0);
}

#[test]
fn the_packed_chart_names_the_released_image() {
    let render = format!("helm template talgate dist/talgate-{VERSION}.tgz --kube-version 1.33.0");
    sh(&checkout(), &format!("scripts/release chart ghcr.io/o/talgate dist; {render}"))
        .exits(0)
        .says(&format!("image: \"ghcr.io/o/talgate:{VERSION}\""));
}

const RELEASE: &str = "server/o/r/releases/download/v1.2.3";

/// A folder laid out as GitHub serves a release.
fn published() -> Workspace {
    let workspace = checkout()
        .file("built", "#!/bin/sh\necho talgate 1.2.3\n")
        .file(&format!("{RELEASE}/talgate-1.2.3.tgz"), "chart");
    let pack = format!("scripts/release binary v1.2.3 ./built {RELEASE}; scripts/release checksums {RELEASE}");
    sh(&workspace, &format!("chmod +x built; {pack}")).exits(0);
    workspace
}

/// The Action's first step, and then the binary that it names.
fn install(workspace: &Workspace, reference: &str, version: &str) -> Output {
    let runner = "RUNNER_TEMP=$PWD GITHUB_OUTPUT=outputs GITHUB_SERVER_URL=file://$PWD/server ACTION_REPOSITORY=o/r";
    let step = format!("{runner} ACTION_REF={reference} INPUT_VERSION='{version}' bash action/install.sh");
    sh(workspace, &format!("rm -f outputs; PATH=$PWD/bin:$PATH {step}; . ./outputs; $binary --version"))
}

#[test]
fn the_action_downloads_the_binary_that_was_packed() {
    let workspace = published();
    install(&workspace, "v1.2.3", "").exits(0).says("talgate 1.2.3");
    install(&workspace, "main", "v1.2.3").exits(0).says("talgate 1.2.3");
    install(&workspace, "v1.2.4", "").exits(2).says("Cannot download talgate-v1.2.4-");
    install(&workspace, "v1.2.3", "../v1.2.3").exits(2).says("takes a tag");
    sh(&workspace, "scripts/release binary v1.2.4 ./built dist").exits(1).says("the binary says talgate 1.2.3");

    sh(&workspace, &format!("for archive in {RELEASE}/*.tar.gz; do echo >>$archive; done")).exits(0);
    install(&workspace, "v1.2.3", "").exits(2).says("does not match its checksum");
    assert!(!workspace.path("outputs").exists());
}

#[test]
fn at_a_commit_the_action_builds_its_own_source() {
    let cargo = "#!/bin/bash\nmkdir -p \"${!#}/release\"\nprintf '#!/bin/sh\\necho built' >\"${!#}/release/talgate\"\n\
                 chmod +x \"${!#}/release/talgate\"\n";
    let workspace = published().file("bin/cargo", cargo);
    sh(&workspace, "chmod +x bin/cargo").exits(0);
    assert_eq!(install(&workspace, "0123abc", "").exits(0).stdout, "built\n");
}
