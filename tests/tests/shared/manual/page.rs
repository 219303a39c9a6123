//! Finds the pages of the manual, and takes them apart.

use std::path::{Path, PathBuf};
use std::{fs, iter};

use timewindow_tests::repository;

pub struct Page {
    pub path: PathBuf,
    pub text: String,
}

/// What a test acts on.
pub enum Part<'a> {
    Block { label: &'a str, body: &'a str },
    Hidden(&'a str),
    Clock(&'a str),
}

/// The README, each crate's, and every page under `docs/`.
pub fn pages() -> impl Iterator<Item = Page> {
    let crates = fs::read_dir(repository().join("crates")).unwrap();
    iter::once(repository().to_owned())
        .chain(crates.map(|entry| entry.unwrap().path()))
        .map(|folder| folder.join("README.md"))
        .chain(files_under(&repository().join("docs")))
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .map(Page::read)
}

/// At any depth, but for what a build left.
pub fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return vec![path.to_owned()];
    };
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with("target"))
        .flat_map(|path| files_under(&path))
        .collect()
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        Self {
            text: fs::read_to_string(&path).unwrap(),
            path,
        }
    }

    /// Its path from the repository's top.
    pub fn name(&self) -> String {
        let path = self.path.strip_prefix(repository()).unwrap();
        path.display().to_string()
    }

    pub fn is_under(&self, folder: &str) -> bool {
        self.path
            .starts_with(repository().join("docs").join(folder))
    }

    /// In the order of the page.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let pieces = self.text.split("```").enumerate();
        pieces.flat_map(|(index, piece)| {
            if index % 2 == 0 {
                return Vec::from_iter(piece.lines().filter_map(comment));
            }
            let (label, body) = piece.split_once('\n').unwrap();
            vec![Part::Block { label, body }]
        })
    }

    /// The text between its blocks.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2)
    }
}

fn comment(line: &str) -> Option<Part<'_>> {
    let comment = line.strip_prefix("<!-- ")?.strip_suffix(" -->")?;
    match comment.split_once(": ") {
        Some(("run", command)) => Some(Part::Hidden(command)),
        Some(("clock", time)) => Some(Part::Clock(time)),
        _ => panic!("no test understands {line}"),
    }
}
