//! The crates keep to the layers in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::sources;
use crate::support::Ran;

/// What each crate must not use, even though it stands lower.
const APART: [(&str, &[&str]); 4] = [
    ("server", &["enforce", "gates", "sandbox", "workspace"]),
    ("gates", &["authority", "ledger"]),
    ("audit", &["authority"]),
    ("core", &["ledger", "outbound", "sandbox", "toolchains", "workspace"]),
];
const PURE: [&str; 3] = ["core", "secrets", "weakening"];
const IMPURE_LIBRARIES: [&str; 9] =
    ["tokio", "futures", "rustix", "libc", "getrandom", "tempfile", "rustls", "ureq", "hyper"];
const IMPURE_CODE: [&str; 9] =
    ["std::fs", "std::env", "std::process", "TcpStream", "UdpSocket", "::now(", "async fn", ".await", "println!"];

fn folder(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", name].iter().collect()
}

/// Each crate's dependencies, without those of its tests.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&Ran::from(cargo.output().unwrap()).exits(0).stdout).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().trim_start_matches("assent-").to_owned();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let crates = packages.filter(|package| !package["manifest_path"].as_str().unwrap().ends_with("probe/Cargo.toml"));
    let used = |package: &Value| {
        package["dependencies"].as_array().unwrap().iter().filter(|one| one["kind"] != "dev").map(name).collect()
    };
    crates.map(|package| (name(package), used(package))).collect()
}

#[test]
fn imports_point_down() {
    let (_, section) = include_str!("../../../../../docs/architecture.md").split_once("## Crates").unwrap();
    let rows = section.split("\n## ").next().unwrap().lines();
    let order: Vec<&str> = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    let place = |name: &str| order.iter().position(|row| *row == name);
    let crates = dependencies();
    assert_eq!(crates.len(), order.len(), "the table has a row for each crate");
    for (name, used) in &crates {
        let own = place(name).unwrap_or_else(|| panic!("{name} is not in the table"));
        let apart = APART.iter().find(|(one, _)| one == name).map_or(&[][..], |(_, apart)| *apart);
        for other in used {
            assert!(place(other).is_none_or(|place| place > own), "{name} uses {other}, which stands above it");
            assert!(!apart.contains(&other.as_str()), "{name} must not use {other}");
        }
    }
}

#[test]
fn deciding_and_detecting_do_no_io() {
    let crates = dependencies();
    for name in PURE {
        let is_impure = |used: &&String| IMPURE_LIBRARIES.iter().any(|library| used.starts_with(library));
        assert_eq!(crates[name].iter().find(is_impure), None, "in {name}");
        let source = sources(&folder(name).join("src"));
        let mut code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        assert_eq!(code.find(|line| IMPURE_CODE.iter().any(|mark| line.contains(mark))), None, "in {name}");
    }
}

#[test]
fn only_the_sandbox_and_the_fuzzer_lift_the_ban_on_unsafe() {
    let lifts = |name: &String| {
        let manifest = std::fs::read_to_string(folder(name).join("Cargo.toml")).unwrap();
        !manifest.contains("[lints]\nworkspace = true") || sources(&folder(name).join("src")).contains("unsafe_code")
    };
    assert_eq!(Vec::from_iter(dependencies().into_keys().filter(lifts)), ["fuzz", "sandbox"]);
}
