//! Compiles `src/front/main.rs`, which the supervisor embeds. Cargo cannot depend on another crate's program.

use std::env::var;
use std::error::Error;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/front");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["src/front/main.rs", "--edition=2024", "--target", &var("TARGET")?]);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-o"]);
    Ok(rustc.arg(var("OUT_DIR")? + "/front").status()?.success().ok_or("the front program does not compile")?)
}
