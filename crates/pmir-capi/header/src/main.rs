//! Generates `pmir.h` from the sources of `pmir-capi`, and prints it.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let manifest_directory = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(manifest_directory.join("cbindgen.toml"))?;
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(manifest_directory.join("../src/lib.rs"))
        .generate()?
        .write(std::io::stdout());
    Ok(())
}
