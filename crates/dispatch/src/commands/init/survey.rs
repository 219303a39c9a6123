//! What a repository shows of an app on Vercel: its `vercel.json`, and how long its routes may run.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use timewindow_vercel::{self as vercel, Job, Project};
use walkdir::{DirEntry, WalkDir};

/// Reaches `packages/apps/web/site/vercel.json`, without crawling a whole home folder.
const DEEPEST: usize = 5;

/// Configs that only Vercel can evaluate.
const UNREADABLE: [&str; 5] = [
    "vercel.ts",
    "vercel.mts",
    "vercel.js",
    "vercel.mjs",
    "vercel.toml",
];

/// Whether Vercel may fire the routes of a new config.
pub(super) enum Vercel {
    /// `file` starts at the config's folder.
    Found {
        file: PathBuf,
        project: Project,
    },
    /// The repository uses Vercel, but nothing says whether for this app.
    Elsewhere,
    Absent,
}

impl Vercel {
    /// Looks in and below the config's `folder`, unless a file is `chosen`. `top` is the repository's.
    pub(super) fn find(folder: &Path, top: &Path, chosen: Option<&Path>) -> Result<Self, String> {
        let file = match chosen {
            Some(file) => Some(file.to_owned()),
            None => only_file(folder)?,
        };
        let is_config = |file: PathBuf| {
            file.ends_with(vercel::FILE_NAME) || UNREADABLE.iter().any(|name| file.ends_with(name))
        };
        Ok(match file {
            Some(file) => Self::Found {
                project: vercel::read(&folder.join(&file))?,
                file,
            },
            None if files_below(top).any(is_config) => Self::Elsewhere,
            None => Self::Absent,
        })
    }

    pub(super) fn jobs(&self) -> &[Job] {
        match self {
            Self::Found { project, .. } => &project.jobs,
            Self::Elsewhere | Self::Absent => &[],
        }
    }

    /// The longest `maxDuration` in the file, or in the source of a route that it schedules.
    pub(super) fn max_duration(&self, folder: &Path) -> Option<Duration> {
        let Self::Found { file, project } = self else {
            return None;
        };
        let app = folder.join(file.parent()?);
        let sources = project.jobs.iter().flat_map(|job| sources(&job.path));
        let texts = sources.filter_map(|source| fs::read_to_string(app.join(source)).ok());
        texts
            .map(|text| declared_duration(&text))
            .max()
            .flatten()
            .max(project.max_duration)
    }
}

/// The one `vercel.json` that matters: a file with jobs outranks one without, and then the one in
/// `folder` itself outranks the rest.
fn only_file(folder: &Path) -> Result<Option<PathBuf>, String> {
    let found = files_below(folder).filter(|file| file.ends_with(vercel::FILE_NAME));
    let (idle, busy): (Vec<_>, Vec<_>) = found.partition(|file| {
        vercel::read(&folder.join(file)).is_ok_and(|project| project.jobs.is_empty())
    });
    let mut files = if busy.is_empty() { idle } else { busy };
    if files.iter().any(|file| file == vercel::FILE_NAME) {
        Ok(Some(vercel::FILE_NAME.into()))
    } else if files.len() <= 1 {
        Ok(files.pop())
    } else {
        let names = Vec::from_iter(files.iter().map(|file| file.to_string_lossy())).join(", ");
        Err(format!(
            "there are several apps ({names}); name the one to call with --mirror FILE"
        ))
    }
}

/// Paths that start at `folder`, outside hidden folders and installed packages.
fn files_below(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
    };
    let walk = WalkDir::new(folder).max_depth(DEEPEST).sort_by_file_name();
    let entries = walk.into_iter().filter_entry(is_own).flatten();
    entries.filter_map(move |entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()))
}

/// Where Next.js, and Vercel's own `api` folder, keep the handler of `route`.
fn sources(route: &str) -> impl Iterator<Item = String> {
    let path = route
        .split_once('?')
        .map_or(route, |(path, _)| path)
        .trim_matches('/');
    [
        format!("app/{path}/route"),
        format!("src/app/{path}/route"),
        format!("pages/{path}"),
        format!("src/pages/{path}"),
        path.to_owned(),
    ]
    .into_iter()
    .flat_map(|stem| [format!("{stem}.ts"), format!("{stem}.js")])
}

/// As in `export const maxDuration = 300`, or `config = { maxDuration: 300 }`.
fn declared_duration(source: &str) -> Option<Duration> {
    let seconds = source.split("maxDuration").skip(1).filter_map(|after| {
        let value = after.trim_start().strip_prefix(['=', ':'])?.trim_start();
        value
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    });
    seconds.max().map(Duration::from_secs)
}
