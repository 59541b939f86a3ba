//! Generates the Talos API's clients for the library, and its servers for the simulator, and tells how to link.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    link_at_a_fixed_address();
    #[cfg(feature = "cluster")]
    {
        generate("client", &["machine.proto", "cosi.proto"])?;
        generate("server", &["machine.proto", "cosi.proto", "talosctl.proto"])?;
    }
    Ok(())
}

/// As Go links kubectl and talosctl. Relocating the time zones' tables would take a third of a small plan's time.
fn link_at_a_fixed_address() {
    let cfg = |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if cfg("OS") == "linux" && cfg("ENV") == "gnu" && !cfg("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

#[cfg(feature = "cluster")]
fn generate(side: &str, files: &[&str]) -> Result<(), Box<dyn Error>> {
    let folder = std::path::PathBuf::from(std::env::var("OUT_DIR")?).join(side);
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
