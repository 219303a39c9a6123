//! What an operator types after a page. A tool flattens these into its own subcommands.
//!
//! All three tools have [`Command`]. None of it needs the lease, or any secret but the store's.
//! Those whose past firings can still be made have [`Recovery`] too.

mod history;
mod pause;
mod recovery;
mod work;

use jiff::Timestamp;
use timewindow::{duration, timestamp};
use timewindow_output::text;
use timewindow_report::Exit;
use timewindow_runner::State;
use timewindow_runner::store::{Location, Store};

pub use self::recovery::Recovery;
use crate::{Archive, Failure, Jobs};

/// Looking at what ran, and holding it back.
#[derive(Clone, Debug, clap::Subcommand)]
pub enum Command {
    /// List runs, newest first, and the firings that never ran
    History(history::HistoryArgs),
    /// Print the kept output of a job's latest run
    Logs(history::LogsArgs),
    /// Start no more runs; firings are recorded as paused, and not made up for
    Pause(pause::PauseArgs),
    /// End a pause
    Resume(pause::ResumeArgs),
}

impl Command {
    /// Carries it out, on the engine's history.
    ///
    /// # Errors
    /// When a job is unknown, or there is no state, or the store fails.
    pub async fn run(&self, jobs: &Jobs<'_>) -> Result<Exit, Failure> {
        let open = async || {
            peek(jobs)
                .await
                .inspect(|(_, state)| warn_if_unused(jobs, state))
        };
        self.run_on(jobs, open).await
    }

    /// Carries it out for a tool that keeps its own runs. Only `history` and `logs` call `open`.
    ///
    /// # Errors
    /// As [`run`](Self::run), and when the archive fails.
    pub async fn run_on<A: Archive>(
        &self,
        jobs: &Jobs<'_>,
        open: impl AsyncFnOnce() -> Result<A, Failure>,
    ) -> Result<Exit, Failure> {
        match self {
            Self::History(args) => args.run(jobs, &open().await?).await,
            Self::Logs(args) => args.run(jobs, &open().await?).await,
            Self::Pause(args) => args.run(jobs).await,
            Self::Resume(args) => args.run(jobs).await,
        }?;
        Ok(Exit::Done)
    }

    /// The jobs as they were typed, for a tool whose jobs have other spellings.
    pub fn names_mut(&mut self) -> &mut [String] {
        match self {
            Self::History(args) => &mut args.jobs,
            Self::Logs(args) => std::slice::from_mut(&mut args.job),
            Self::Pause(args) => &mut args.jobs,
            Self::Resume(args) => &mut args.jobs,
        }
    }
}

/// Reads the value of `flag`: a time, or a duration as that long before `now`.
///
/// # Errors
/// A usage failure, when `text` is neither.
pub fn time_flag(flag: &str, text: &str, now: Timestamp) -> Result<Timestamp, Failure> {
    timestamp::parse(text).or_else(|error| match duration::parse(text) {
        Ok(age) => Ok(timestamp::sub(now, age)),
        Err(_) => Err(Failure::usage(format_args!(
            "{flag} takes a time, or a duration such as 2h: {error}"
        ))),
    })
}

/// The times that `--since` and `--until` mean.
///
/// # Errors
/// A usage failure, when one is no time, or they are the wrong way round.
pub fn range(
    since: Option<&str>,
    until: Option<&str>,
    now: Timestamp,
) -> Result<[Option<Timestamp>; 2], Failure> {
    let read = |flag, text: Option<&str>| text.map(|it| time_flag(flag, it, now)).transpose();
    match [read("--since", since)?, read("--until", until)?] {
        [Some(since), Some(until)] if until < since => Err(Failure::usage(format_args!(
            "--since {since:.0} is after --until {until:.0}; swap them"
        ))),
        range => Ok(range),
    }
}

/// Reads the state, which there must be.
async fn peek(jobs: &Jobs<'_>) -> Result<(Store, State), Failure> {
    if matches!(jobs.location, Location::None) {
        return Err(Failure::usage(
            "`state` is `none`, so no run, loss or pause is kept; give it a file or a server",
        ));
    }
    Ok(jobs.peek().await?)
}

/// Refuses a state that no tick has used. Most likely they have another, and all is not well there.
fn check_used(jobs: &Jobs, state: &State) -> Result<(), Failure> {
    if state.remembers() || jobs.period.is_zero() {
        return Ok(());
    }
    let target = jobs.target.as_ref().map(|target| format!(" for {target}"));
    Err(Failure::failed(format_args!(
        "no tick has used the state in {}{}; use the config, state and environment that they have",
        jobs.location,
        target.unwrap_or_default()
    )))
}

fn warn_if_unused(jobs: &Jobs, state: &State) {
    if let Err(failure) = check_used(jobs, state) {
        tracing::warn!("{failure}");
    }
}

/// Refuses the first of `names` that the config lacks.
fn check_names<'a>(
    jobs: &Jobs,
    names: impl IntoIterator<Item = &'a String>,
) -> Result<(), Failure> {
    let known = || jobs.specs.iter().map(|spec| spec.name.as_str());
    let mut names = names.into_iter();
    let Some(name) = names.find(|name| !known().any(|known| known == *name)) else {
        return Ok(());
    };
    let ends_alike = || known().find(|known| !name.is_empty() && known.ends_with(name));
    let hint = match ends_alike().or_else(|| text::closest(name, known())) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("`{}` lists them", jobs.command_line("status", None)),
    };
    Err(Failure::usage(format_args!(
        "`{name}` is not one of the config's jobs; {hint}"
    )))
}
