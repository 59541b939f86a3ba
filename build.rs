//! Generates the Talos API's clients for the library, and its servers for the simulator.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "cluster")]
    {
        generate("client", &["machine.proto", "cosi.proto"])?;
        generate("server", &["machine.proto", "cosi.proto", "talosctl.proto"])?;
    }
    Ok(())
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
