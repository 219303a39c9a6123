//! What a test cannot run, since it needs an account, a cluster or a build. All that it names in
//! this repository must exist.

use std::fs;

use timewindow_tests::repository;

use super::page::{Page, files_under};

/// The only programs whose commands are not run.
pub const PROGRAMS: [&str; 5] = ["cargo", "docker", "gh", "kubectl", "railway"];

pub fn check_command(words: &[String]) {
    let words = Vec::from_iter(words.iter().map(String::as_str));
    for pair in words.windows(2) {
        let exists = match (pair[0], pair[1]) {
            (_, path) if path.starts_with("crates/") || path.starts_with("examples/") => {
                repository().join(path).exists()
            }
            ("xtask", task) => read("xtask/src/main.rs").contains(&format!("[{task:?}")),
            ("-p" | "add" | "install" | "binstall", name) if name.starts_with("timewindow") => {
                manifest(name).is_some()
            }
            ("-f", input) if words[0] == "gh" => {
                let (name, _) = input.split_once('=').unwrap();
                read("examples/dispatch/workflow.yml").contains(&format!("inputs.{name} "))
            }
            _ => true,
        };
        assert!(exists, "there is no {} for {words:?}", pair[1]);
    }
}

/// A user's `Cargo.toml` asks for our crates by their version and features.
pub fn check_manifest(body: &str) {
    assert!(
        body.starts_with("[dependencies]"),
        "say whose config this is:\n{body}"
    );
    let workspace = read("Cargo.toml");
    for line in body.lines().filter(|line| line.starts_with("timewindow")) {
        let (name, wanted) = line.split_once(" = ").unwrap();
        let manifest = manifest(name).expect(line);
        let mut quoted = wanted.split('"').skip(1).step_by(2);
        let version = format!("\nversion = \"{}", quoted.next().unwrap());
        assert!(workspace.contains(&version), "{line}");
        for feature in quoted {
            assert!(manifest.contains(&format!("\n{feature} = [")), "{line}");
        }
    }
}

/// A file for a host is quoted from `examples/`, which has tests of its own.
pub fn check_excerpt(body: &str) {
    let quotes = |text: String| {
        let mut lines = text.lines().map(str::trim);
        body.lines().all(|line| lines.any(|it| it == line.trim()))
    };
    let files = files_under(&repository().join("examples"));
    let is_quoted = files.iter().flat_map(fs::read_to_string).any(quotes);
    assert!(is_quoted, "no file under examples/ has:\n{body}");
}

/// Rust is compiled and run as a doctest of this crate.
pub fn check_doctest(page: &Page) {
    let included = format!("include_str!(\"../../{}\")", page.name());
    let is_tested = read("tests/src/lib.rs").contains(&included);
    assert!(is_tested, "tests/src/lib.rs lacks {included}");
}

fn manifest(package: &str) -> Option<String> {
    let folder = package.trim_start_matches("timewindow-");
    fs::read_to_string(repository().join(format!("crates/{folder}/Cargo.toml"))).ok()
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}
