//! The status page: gathering what it shows, without secrets, and `status --html`.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow_output::console::{self, Stream};
use timewindow_output::{secrets, text};
use timewindow_page::Job;
pub use timewindow_page::Page;
use timewindow_runner::store::Query;
use timewindow_runner::{Health, JobView, Run, Spec, Timetable};

use crate::{Archive, Failure, Jobs};

/// How many of the newest rows are read, and as many again of trouble. It is four hours of a
/// thousand five-minute jobs.
const ROWS: usize = 50_000;
/// How many jobs have their output shown, the worst first, and how much of its end.
const OUTPUTS: usize = 50;
const OUTPUT_BYTES: usize = 8 << 10;

/// The flag of `status`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Html {
    /// Also write the status page to this file; with `-`, print only the page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Html {
    /// Writes `page`, if it was asked for. Returns whether that took stdout.
    ///
    /// # Errors
    /// When it cannot be gathered or written.
    pub async fn write(
        &self,
        page: impl Future<Output = Result<Page, Failure>>,
    ) -> Result<bool, Failure> {
        let Some(path) = &self.html else {
            return Ok(false);
        };
        let is_stdout = path == Path::new("-");
        if is_stdout && console::wants_json() {
            return Err(Failure::usage(
                "`--html -` and `--json` both need stdout; give `--html` a file",
            ));
        }
        let html = page.await?.html().into_bytes();
        if is_stdout {
            console::emit(Stream::Out, html);
        } else {
            replace(path, &html).map_err(|error| {
                Failure::failed(format_args!("cannot write {}: {error}", path.display()))
            })?;
        }
        Ok(is_stdout)
    }
}

impl Jobs<'_> {
    /// The page of jobs that stood as `views` say `at` that time. It has no past until it is [`complete`].
    pub fn outline(&self, views: &[JobView], at: Timestamp) -> Page {
        let specs = HashMap::<_, _>::from_iter(self.specs.iter().map(|&spec| (&spec.name, spec)));
        // A source may be in the archive, and no longer in the config.
        let unknown =
            |view: &JobView| Arc::new(Spec::new(&view.name, Timetable::default(), Duration::ZERO));
        let job = |view: &JobView| Job {
            view: view.clone(),
            spec: specs
                .get(&view.name)
                .map_or_else(|| unknown(view), |&spec| Arc::clone(spec)),
            runs: Vec::new(),
            output: None,
            commands: commands(view, |verb| self.command_line(verb, Some(&view.name))),
        };
        Page {
            tool: self.tool,
            noun: self.noun,
            name: self.common.name.clone(),
            target: self.target.clone(),
            at,
            jobs: views.iter().map(job).collect(),
            ..Page::default()
        }
    }
}

/// Adds each job's runs and output from `archive`, and takes out all secrets.
///
/// # Errors
/// When the archive cannot be read.
pub async fn complete(mut page: Page, archive: &impl Archive) -> Result<Page, Failure> {
    let mut histories = HashMap::<String, BTreeMap<_, Run>>::new();
    for (failed, since) in [
        (false, &mut page.all_since),
        (true, &mut page.trouble_since),
    ] {
        let query = Query {
            failed,
            limit: ROWS,
            ..Query::default()
        };
        let rows = archive.runs(&query).await?;
        *since = rows.get(ROWS - 1).map(|(_, run)| run.started_at);
        for (job, run) in rows {
            histories
                .entry(job)
                .or_default()
                .insert((run.started_at, run.id), run);
        }
        if since.is_none() {
            break;
        }
    }
    for job in &mut page.jobs {
        let runs = histories.remove(&job.view.name).unwrap_or_default();
        job.runs = runs.into_values().rev().collect();
    }

    let mut failed = Vec::from_iter(page.jobs.iter_mut().filter_map(|job| {
        let has_failed = |run: &&Run| run.outcome.is_trouble() && run.attempt.is_some();
        Some((job.runs.iter().find(has_failed)?.id, job))
    }));
    failed.sort_by_key(|(_, job)| job.view.health);
    for (id, job) in failed.into_iter().take(OUTPUTS) {
        let output = archive.output(&job.view.name, id).await?;
        job.output = output.as_deref().and_then(end_of);
    }
    mask(&mut page);
    Ok(page)
}

/// What deals with a job that stands as `view` says. `line` gives the command line of a verb.
fn commands(view: &JobView, line: impl Fn(&str) -> String) -> Vec<(&'static str, String)> {
    let (is_lost, is_failing) = (view.lost != 0, view.health == Health::Failing);
    let offers = [
        (view.pause.is_some(), "Resume it", "resume"),
        (is_lost, "Run it again", "retry"),
        (is_lost, "Accept the loss", "dismiss"),
        (is_failing, "Read the log", "logs"),
        (is_failing && !is_lost, "Pause it", "pause"),
        (
            view.health.is_red() && !is_failing,
            "See its past",
            "history",
        ),
    ];
    let offers = offers.into_iter().filter(|(applies, ..)| *applies);
    offers
        .map(|(_, purpose, verb)| (purpose, line(verb)))
        .collect()
}

/// Rows were masked when they were stored, but this process may know of more secrets.
fn mask(page: &mut Page) {
    let clean = |text: &mut String| *text = text::clean(text).into_owned();
    let heading = page.problems.iter_mut().chain(&mut page.target);
    heading
        .chain(&mut page.notes)
        .chain([&mut page.name])
        .for_each(clean);
    for job in &mut page.jobs {
        let view = &mut job.view;
        let error = view.last_error.iter_mut().map(|error| &mut error.message);
        let pause = view.pause.iter_mut().flat_map(|pause| &mut pause.reason);
        let reasons = job.runs.iter_mut().flat_map(|run| &mut run.reason);
        let commands = job.commands.iter_mut().map(|(_, line)| line);
        let texts = error.chain(pause).chain(reasons).chain(commands);
        texts.chain([&mut view.name]).for_each(clean);
    }
}

/// `None` if it is blank.
fn end_of(output: &str) -> Option<String> {
    let masked = secrets::redact(output.trim_end());
    let cut = masked.ceil_char_boundary(masked.len().saturating_sub(OUTPUT_BYTES));
    let end = Vec::from_iter(masked[cut..].lines().map(text::inert)).join("\n");
    let gap = if cut == 0 { "" } else { "…" };
    (!end.is_empty()).then(|| format!("{gap}{end}"))
}

/// By renaming, so that a web server never sends half of it. It holds what jobs printed, so a new
/// file is its owner's alone; one that exists keeps the access that it was given.
fn replace(path: &Path, html: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, html);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(html)?;
    if let Some(old) = old {
        fchown(&file, None, Some(old.gid()))?;
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(file.persist(path).map(drop)?)
}
