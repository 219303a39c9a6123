//! What a repository shows of an app on Vercel: its `vercel.json`, and how long its routes may run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use timewindow_vercel::{self as vercel, Job, Project};
use walkdir::{DirEntry, WalkDir};

/// Reaches `packages/apps/web/site/vercel.json`, without crawling a whole home folder.
const DEEPEST: usize = 5;

/// The same for a handler, from its app's folder.
const DEEPEST_SOURCE: usize = 12;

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
        let is_config = |file: PathBuf| file.ends_with(vercel::FILE_NAME) || is_unreadable(&file);
        Ok(match file {
            Some(file) => Self::Found {
                project: vercel::read(&folder.join(&file))?,
                file,
            },
            None if files_below(top, DEEPEST).any(is_config) => Self::Elsewhere,
            None => Self::Absent,
        })
    }

    pub(super) fn jobs(&self) -> &[Job] {
        match self {
            Self::Found { project, .. } => &project.jobs,
            Self::Elsewhere | Self::Absent => &[],
        }
    }

    /// What the file, and the source of each route that it schedules, say of `maxDuration`.
    pub(super) fn durations(&self, folder: &Path) -> Durations<'_> {
        let Self::Found { file, project } = self else {
            return Durations::default();
        };
        let app = folder.join(file.parent().unwrap_or(file));
        let mut durations = Durations {
            longest: project.max_duration,
            unseen: project.jobs.iter().map(|job| &*job.path).collect(),
        };
        let read = |source: &Path| fs::read_to_string(app.join(source)).ok();
        for source in files_below(&app, DEEPEST_SOURCE) {
            let pattern = served_path(&source).unwrap_or_default();
            let is_setup = matches!(pattern[..], ["astro.config" | "svelte.config"]);
            let serves = |route: &str| !pattern.is_empty() && fits(&pattern, route);
            if (is_setup || project.jobs.iter().any(|job| serves(&job.path)))
                && let Some(declared) = read(&source).and_then(|text| declared_durations(&text))
            {
                durations.longest = declared.into_iter().chain(durations.longest).max();
                // A page for any path may stand beside a handler that is kept elsewhere.
                if pattern.first().is_some_and(|first| !first.starts_with('[')) {
                    durations.unseen.retain(|route| !serves(route));
                }
            }
        }
        durations
    }
}

/// How long an app's jobs may run.
#[derive(Default)]
pub(super) struct Durations<'a> {
    pub(super) longest: Option<Duration>,
    /// The routes whose source was not found, or not understood.
    pub(super) unseen: BTreeSet<&'a str>,
}

fn is_unreadable(file: &Path) -> bool {
    UNREADABLE.iter().any(|name| file.ends_with(name))
}

/// The one `vercel.json` that matters: a file with jobs outranks one without, and then the one in
/// `folder` itself outranks the rest.
fn only_file(folder: &Path) -> Result<Option<PathBuf>, String> {
    let found = files_below(folder, DEEPEST).filter(|file| file.ends_with(vercel::FILE_NAME));
    let (idle, busy): (Vec<_>, Vec<_>) = found.partition(|file| {
        vercel::read(&folder.join(file)).is_ok_and(|project| project.jobs.is_empty())
    });
    // The jobs may be in that config, and a mirror without them would let both call them.
    let is_of_an_app = |file: &PathBuf| {
        file.parent() == Some(Path::new(""))
            || folder.join(file).with_file_name("package.json").exists()
    };
    if busy.is_empty()
        && files_below(folder, DEEPEST).any(|file| is_unreadable(&file) && is_of_an_app(&file))
    {
        return Ok(None);
    }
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
fn files_below(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
    };
    let walk = WalkDir::new(folder).max_depth(depth).sort_by_file_name();
    let entries = walk.into_iter().filter_entry(is_own).flatten();
    entries.filter_map(move |entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()))
}

/// The segments of the path that `source` would handle in Next.js, SvelteKit or Vercel's `api` folder.
fn served_path(source: &Path) -> Option<Vec<&str>> {
    let (stem, extension) = source.to_str()?.rsplit_once('.')?;
    let mut parts = Vec::from_iter(stem.strip_prefix("src/").unwrap_or(stem).split('/'));
    // A group, as in `(cron)`, is no part of the path.
    parts.retain(|part| !part.starts_with('('));
    let path = match &parts[..] {
        ["app", path @ .., "route"] | ["routes", path @ .., "+server"] => path,
        ["pages", path @ ..] | path => path.strip_suffix(&["index"]).unwrap_or(path),
    };
    let is_code = ["js", "jsx", "mjs", "mts", "ts", "tsx"].contains(&extension);
    is_code.then(|| path.to_vec())
}

/// In `pattern`, `[name]` stands for one segment, and `[...name]` for the rest.
fn fits(pattern: &[&str], route: &str) -> bool {
    let path = route.split_once('?').map_or(route, |(path, _)| path);
    let mut segments = path.split('/').filter(|segment| !segment.is_empty());
    for &part in pattern {
        match segments.next() {
            _ if part.contains("[...") => return true,
            Some(segment) if segment == part || part.starts_with('[') => {}
            _ => return false,
        }
    }
    segments.next().is_none()
}

/// As in `export const maxDuration = 300`, or `config = { maxDuration: 300 }`. `None` if one is not
/// a plain number.
fn declared_durations(source: &str) -> Option<Vec<Duration>> {
    let settings = source.split("maxDuration").skip(1);
    let values = settings.filter_map(|after| {
        let after = after.trim_start_matches(['"', '\'', ' ']);
        Some(after.strip_prefix(['=', ':'])?.trim_start())
    });
    let durations = values.map(|value| {
        let value = value
            .trim_start_matches("number")
            .trim_start_matches([' ', '=']);
        let number = value
            .split([',', ';', '}', '\n'])
            .next()?
            .split("//")
            .next()?;
        number
            .trim()
            .replace('_', "")
            .parse()
            .ok()
            .map(Duration::from_secs)
    });
    durations.collect()
}
