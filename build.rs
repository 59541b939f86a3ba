//! Generates the Talos API's clients and servers, and the built-in rules as JSON. It also tells how to link.

use std::error::Error;
use std::path::PathBuf;

const RULES: &str = "policies/builtin/rules.yaml";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    println!("cargo::rerun-if-changed={RULES}");
    link_at_a_fixed_address();
    // YAML takes five times as long to read, at every start.
    let rules: serde_json::Value = serde_saphyr::from_str(&std::fs::read_to_string(RULES)?)?;
    std::fs::write(out_dir()?.join("rules.json"), rules["spec"].to_string())?;
    #[cfg(feature = "cluster")]
    {
        generate("client", &["machine.proto", "cosi.proto"])?;
        generate("server", &["machine.proto", "cosi.proto", "talosctl.proto"])?;
    }
    Ok(())
}

fn out_dir() -> Result<PathBuf, std::env::VarError> {
    std::env::var("OUT_DIR").map(PathBuf::from)
}

/// As Go links kubectl and talosctl. Relocating the time zones' tables would take a third of a small plan's time.
fn link_at_a_fixed_address() {
    println!("cargo::rerun-if-env-changed=TALGATE_PIE");
    if std::env::var_os("TALGATE_PIE").is_some() {
        return;
    }
    let cfg = |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if cfg("OS") == "linux" && cfg("ENV") == "gnu" && !cfg("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

#[cfg(feature = "cluster")]
fn generate(side: &str, files: &[&str]) -> Result<(), Box<dyn Error>> {
    let folder = out_dir()?.join(side);
    std::fs::create_dir_all(&folder)?;
    tonic_prost_build::configure()
        .build_client(side == "client")
        .build_server(side == "server")
        .build_transport(false)
        // So that equal objects encode to equal bytes.
        .btree_map(".talosctl")
        .include_file("mod.rs")
        .out_dir(folder)
        .compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
