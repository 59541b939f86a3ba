//! The fuzz targets. `scripts/fuzz` runs them under libFuzzer, and the tests run them on their seeds.
//!
//! Each check lives beside the code that it is about, takes any bytes, and panics if a property does not hold.

mod archive;
mod seeds;

use crate::api::time::parse_time;
use crate::api::{Diagnostic, Documents};
use crate::{load, policy, repository};

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// The files and folders that its seeds are cut from.
    sources: &'static [&'static str],
}

pub const TARGETS: &[Target] = &[
    Target {
        name: "documents",
        check: documents,
        sources: &["examples", "policies", "docs/reference/policies.md", "src/load"],
    },
    Target {
        name: "variables",
        check: load::fuzz::variables,
        sources: &["examples/flux", "docs/reference/inputs.md", "src/load", "tests/cli/inputs.rs"],
    },
    Target {
        name: "versions",
        check: policy::cel::fuzz::versions,
        sources: &["src/api/version.rs", "src/api/time.rs", "src/policy/cel/fuzz/versions.rs", "docs/reference/cel.md"],
    },
    Target {
        name: "expressions",
        check: policy::cel::fuzz::expression,
        sources: &["docs/reference/cel.md", "src/policy/cel/tests"],
    },
    Target {
        name: "fleets",
        check: load::fuzz::fleet,
        sources: &["examples/fleet", "examples/flux", "tests/fixtures/v1alpha1/fleets", "docs/reference/fleet.md"],
    },
    Target { name: "flux", check: flux, sources: &["fuzz/seeds/flux", "docs/reference/repository.md"] },
    Target {
        name: "machine-configs",
        check: machine_configs,
        sources: &["fuzz/seeds/machine-configs", "src/load/machine_config/tests.rs"],
    },
    #[cfg(feature = "cluster")]
    Target {
        name: "prometheus",
        check: crate::prometheus::fuzz::reply,
        sources: &["fuzz/seeds/prometheus", "src/prometheus"],
    },
    #[cfg(feature = "cluster")]
    Target {
        name: "peers",
        check: crate::controller::adapters::cluster::fuzz::peer,
        sources: &["fuzz/seeds/peers", "src/controller/model/reached.rs", "src/api/time.rs"],
    },
    #[cfg(feature = "cluster")]
    Target {
        name: "talosconfig",
        check: crate::talos::fuzz::talosconfig,
        sources: &["src/talos/config.rs", "src/talos/endpoints.rs", "src/talos/fuzz.rs"],
    },
    #[cfg(feature = "cluster")]
    Target {
        name: "patches",
        check: crate::execute::fuzz::patch,
        sources: &["src/execute/config", "src/execute/component.rs", "src/execute/fuzz.rs"],
    },
];

fn documents(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let documents = load::fuzz::documents(text);
    let Documents { talos_upgrades, kubernetes_upgrades, policies, catalogs } = &documents;
    if talos_upgrades.len() + kubernetes_upgrades.len() + policies.len() + catalogs.len() == 0 {
        return;
    }
    let (program, mut diagnostics) = policy::compile(&documents);
    assert_eq!(program.is_none(), diagnostics.iter().any(Diagnostic::is_error));
    if let Some(program) = program {
        diagnostics.extend(policy::lint(&documents, &program, parse_time("2026-03-07T00:00:00Z").unwrap()));
    }
    load::fuzz::assert_placed(&diagnostics);
}

fn flux(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    repository::fuzz::follow(archive::unpack(text, "home/first.yaml").path());
}

fn machine_configs(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    load::fuzz::machine_config(archive::unpack(text, "config.yaml").path(), "config.yaml");
}

#[test]
fn every_target_passes_on_a_share_of_its_seeds() {
    for target in TARGETS {
        let seeds = target.seeds();
        assert!(seeds.len() > 20, "{} has {} seeds", target.name, seeds.len());
        let whole = seeds.iter().filter(|seed| seed.contains(" --\n") || seed.starts_with("{\""));
        let share = seeds.iter().step_by(seeds.len().div_ceil(200));
        share.chain(whole).for_each(|seed| (target.check)(seed.as_bytes()));
    }
}
