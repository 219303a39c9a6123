//! Links within the repository lead somewhere, and lead to every page.

use std::collections::HashSet;
use std::path::PathBuf;

use super::page::{Page, pages};

#[test]
fn each_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        for (path, anchor) in links(&page) {
            let link = format!("{} to {}#{anchor}", page.name(), path.display());
            if !path.exists() || !(anchor.is_empty() || has_anchor(&Page::read(path), anchor)) {
                broken.push(link);
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn each_page_is_linked_to() {
    let targets = |page: Page| Vec::from_iter(links(&page).flat_map(|it| it.0.canonicalize()));
    let linked: HashSet<_> = pages().flat_map(targets).collect();
    for page in pages().filter(|page| !page.path.ends_with("README.md")) {
        let path = page.path.canonicalize().unwrap();
        assert!(linked.contains(&path), "nothing links to {}", page.name());
    }
}

/// Each one's file, and its anchor or nothing.
fn links(page: &Page) -> impl Iterator<Item = (PathBuf, &str)> {
    page.prose()
        .flat_map(|prose| prose.split("](").skip(1))
        .filter_map(|rest| rest.split(')').next())
        .filter(|target| !target.contains("://"))
        .map(
            |target| match target.split_once('#').unwrap_or((target, "")) {
                ("", anchor) => (page.path.clone(), anchor),
                (file, anchor) => (page.path.with_file_name(file), anchor),
            },
        )
}

/// As GitHub derives them from headings.
fn has_anchor(page: &Page, anchor: &str) -> bool {
    let lines = page.prose().flat_map(str::lines);
    lines.filter(|line| line.starts_with('#')).any(|heading| {
        let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.trim().to_lowercase().replace(' ', "-") == anchor
    })
}
