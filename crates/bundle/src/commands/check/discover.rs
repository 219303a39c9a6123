//! Finding the bundles in a repository.

use std::path::{Path, PathBuf};

use timewindow_config::read_text;
use toml::de::DeTable;
use walkdir::{DirEntry, WalkDir};

/// Folders of other people's files, among which some TOML is broken on purpose.
const FOREIGN: [&str; 4] = [".git", ".venv", "node_modules", "target"];

/// The files that `named` stands for, and what went wrong in looking.
pub(super) fn files(named: &[PathBuf]) -> (Vec<PathBuf>, Vec<String>) {
    let (mut files, mut errors) = (Vec::new(), Vec::new());
    for path in named {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        let ours = |entry: &DirEntry| {
            entry.depth() == 0 || !FOREIGN.iter().any(|name| entry.file_name() == *name)
        };
        for entry in WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(ours)
        {
            match entry {
                Ok(entry) if !entry.file_type().is_dir() && may_be_bundle(entry.path()) => {
                    files.push(entry.into_path())
                }
                Ok(_) => {}
                Err(error) => errors.push(format!("{error}; a bundle there would go unchecked")),
            }
        }
        if files.len() == before {
            errors.push(format!(
                "found no bundle in {}; a bundle is a .toml file with [sections]",
                path.display()
            ));
        }
    }
    (files, errors)
}

/// A file that cannot be read or parsed may be one, so it goes on to be refused.
fn may_be_bundle(path: &Path) -> bool {
    if !path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    {
        return false;
    }
    let Ok(text) = read_text(path) else {
        return true;
    };
    let Ok(table) = DeTable::parse(&text) else {
        return true;
    };
    let has = |keys: &[&str]| keys.iter().any(|key| table.get_ref().contains_key(*key));
    let stem = path.file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy().to_lowercase();
    // A misspelt heading must not hide a bundle.
    let resembles = stem
        .split(|c: char| !c.is_alphabetic())
        .any(|word| word == "bundle")
        || has(&["section", "budget", "platform_cap", "kill_grace"]);
    // Our other tools share some of those keys.
    let is_anothers = matches!(&*stem, "collectd" | "dispatch")
        || has(&["sources", "routes", "base_url", "mirror"]);
    has(&["sections"]) || (resembles && !is_anothers)
}
