//! The Markdown files agree with each other and with the product.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
    let paths = entries.map(|entry| Path::new(folder).join(entry.unwrap().file_name()));
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2)
}

fn code_blocks(page: &str) -> Vec<&str> {
    page.split("```").skip(1).step_by(2).collect()
}

fn relative_links(page: &str) -> Vec<&str> {
    let targets = prose(page).flat_map(|text| text.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://")).collect()
}

fn anchors(page: &str) -> Vec<String> {
    let headings = prose(page).flat_map(str::lines).filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        text.replace(|one: char| !one.is_alphanumeric() && !"-_".contains(one), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_relative_link_leads_somewhere() {
    let (mut followed, mut broken) = (0, Vec::new());
    for path in ["", "docs", "sdk/python", "sdk/typescript"].into_iter().flat_map(pages_in) {
        for link in relative_links(&read(&path)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let exists = Path::new(ROOT).join(&target).exists();
            if !exists || !(anchor.is_empty() || anchors(&read(target)).iter().any(|found| found == anchor)) {
                broken.push(format!("{}: {link}", path.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 100 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn both_readmes_list_every_page_and_give_the_same_commands_and_figures() {
    let (english, chinese) = (read("README.md"), read("README.zh-CN.md"));
    for (readme, other) in [(&english, "README.zh-CN.md"), (&chinese, "README.md")] {
        let links = relative_links(readme);
        for page in pages_in("docs").into_iter().chain([other.into()]) {
            assert!(links.contains(&page.to_str().unwrap()), "a README lacks {}", page.display());
        }
    }
    assert_eq!(code_blocks(&english), code_blocks(&chinese));
    let figures = |readme: &str| {
        let numbers = readme.split(|one: char| !one.is_ascii_digit()).filter(|digits| !digits.is_empty());
        let mut numbers: Vec<_> = numbers.map(String::from).collect();
        numbers.sort();
        numbers
    };
    assert_eq!(figures(&english), figures(&chinese));
}

#[test]
fn the_ledger_format_names_every_kind_of_record() {
    let unknown = serde_json::from_str::<assent_core::Event>(r#"{"event": "?"}"#).unwrap_err().to_string();
    let kinds = unknown.split_once("expected one of ").unwrap().1.split('`').skip(1).step_by(2);
    let page = read("docs/ledger-format.md");
    let missing: Vec<_> = kinds.filter(|kind| !page.contains(&format!("`{kind}`"))).collect();
    assert_eq!(missing, [""; 0]);
}
