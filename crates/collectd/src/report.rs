//! How every source is doing: the one answer behind `status`, `/status`, metrics and pings.

mod metrics;
mod table;

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::timestamp;
use timewindow_archive::Status;
use timewindow_output::text;
use timewindow_report::{Exit, News};
use timewindow_runner::{JobView, LastError, Outcome, Pause};

use crate::plan::{Counts, Health, Record};
use crate::state::Pauses;

/// The document of `status --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub ok: bool,
    pub name: String,
    pub at: Timestamp,
    pub daemon: Daemon,
    pub sources: Vec<SourceReport>,
}

/// What only the running process knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Daemon {
    pub state: Presence,
    pub pid: Option<u32>,
    pub started_at: Option<Timestamp>,
    pub draining: bool,
    /// Why the last write failed, if it did.
    pub storage_error: Option<String>,
    /// Collected by this process, and not stored.
    pub lost_snapshots: u64,
    /// Why the last reload failed, if it did.
    pub reload_error: Option<String>,
    /// Why it is not known which sources are paused.
    pub state_error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Presence {
    Running,
    #[default]
    Stopped,
    /// It holds the database, and does not answer.
    Unresponsive,
}

/// A source to report on.
#[derive(Default)]
pub(crate) struct Live {
    pub source: String,
    pub collecting: bool,
    /// How long its present collection has queued behind others. That makes it no later.
    pub waited: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SourceReport {
    pub source: String,
    pub health: Health,
    pub cadence: Option<String>,
    pub collecting: bool,
    /// With its jitter. `None` if that has passed with no daemon to plan another.
    pub next_at: Option<Timestamp>,
    /// When the oldest collection that has not happened was due.
    pub owed_since: Option<Timestamp>,
    pub last_at: Option<Timestamp>,
    pub last_status: Option<Status>,
    pub last_duration_ms: Option<u64>,
    pub last_success: Option<Timestamp>,
    pub last_error: Option<String>,
    pub last_error_at: Option<Timestamp>,
    pub failures_in_a_row: u64,
    pub warning: Option<String>,
    pub counts: Counts,
    #[serde(default)]
    pub backoff: BackingOff,
    pub pause: Option<Pause>,
    #[serde(default)]
    pub recent: Vec<Outcome>,
    /// The start of its last good snapshot, while no newer one should exist.
    #[serde(skip)]
    pub current: Option<Timestamp>,
    #[serde(skip)]
    pub news: Vec<News>,
}

/// How a source is spared after timeouts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct BackingOff {
    /// Since its last success.
    pub timeouts: u32,
    /// Its next collection, while slots before that are passed over.
    pub until: Option<Timestamp>,
    /// All that were ever passed over so.
    pub slots: u64,
}

impl Report {
    pub(crate) fn new(
        name: String,
        mut daemon: Daemon,
        sources: impl IntoIterator<Item = Live>,
        mut records: HashMap<String, Record>,
        pauses: &Pauses,
        now: Timestamp,
    ) -> Self {
        let report =
            |live: Live| SourceReport::new(records.remove(&*live.source), live, pauses, now);
        let sources = Vec::from_iter(sources.into_iter().map(report));
        daemon.state_error.clone_from(&pauses.unknown);
        let ok = !daemon.is_in_trouble() && sources.iter().all(|source| source.health.is_fine());
        Self {
            ok,
            name,
            at: now,
            daemon,
            sources,
        }
    }

    /// How each source stands, in the words of every tool.
    pub(crate) fn views(&self) -> Vec<JobView> {
        self.sources.iter().map(SourceReport::view).collect()
    }

    /// Of the sources that have any.
    pub(crate) fn news(self) -> Vec<(String, Vec<News>)> {
        let sources = self.sources.into_iter().filter(|it| !it.news.is_empty());
        sources.map(|it| (it.source, it.news)).collect()
    }

    pub(crate) fn exit(&self) -> Exit {
        Exit::from_success(self.ok)
    }

    /// One line: how many sources are in each state, and the first thing that is wrong.
    pub(crate) fn headline(&self) -> String {
        let counts = Health::ALL.into_iter().filter_map(|health| {
            let count = self
                .sources
                .iter()
                .filter(|source| source.health == health)
                .count();
            (count != 0).then(|| format!(" {}:{count}", health.name()))
        });
        let unwell = self.sources.iter().find(|source| !source.health.is_fine());
        let own = self
            .daemon
            .storage_error
            .as_ref()
            .or(self.daemon.state_error.as_ref());
        let trouble = own.cloned().or(unwell.map(|source| {
            let error = source
                .last_error
                .as_ref()
                .filter(|_| source.health == Health::Failing);
            let parts = [
                Some(source.source.clone()),
                source.explain(self.at),
                error.cloned(),
            ];
            Vec::from_iter(parts.into_iter().flatten()).join(": ")
        }));
        let trouble = trouble
            .map(|trouble| format!("; {trouble}"))
            .unwrap_or_default();
        format!(
            "{}:{}{trouble}",
            text::counted(self.sources.len(), "source"),
            String::from_iter(counts)
        )
    }
}

impl Daemon {
    fn is_in_trouble(&self) -> bool {
        self.state == Presence::Unresponsive
            || self.storage_error.is_some()
            || self.state_error.is_some()
    }

    /// This process.
    pub(crate) fn running(started_at: Timestamp) -> Self {
        Self {
            state: Presence::Running,
            pid: Some(std::process::id()),
            started_at: Some(started_at),
            ..Self::default()
        }
    }
}

impl SourceReport {
    pub(crate) fn new(
        mut record: Option<Record>,
        live: Live,
        pauses: &Pauses,
        now: Timestamp,
    ) -> Self {
        let Live {
            source,
            collecting,
            waited,
        } = live;
        let controls = pauses.of(&source);
        record
            .iter_mut()
            .for_each(|record| record.excuse(&controls));
        let pause = controls.pause(now).cloned();
        let health = match pause {
            Some(_) => Health::Paused,
            None => Health::of(record.as_ref(), timestamp::sub(now, waited)),
        };
        let record = record.unwrap_or_default();
        let (last_error_at, last_error) = record.last_error.unzip();
        let resumes = record.resumes.filter(|at| now < *at);
        let next_at = record.next.map(|next| next.at).filter(|at| now < *at);
        Self {
            source,
            health,
            cadence: Some(record.cadence).filter(|cadence| !cadence.is_empty()),
            collecting,
            next_at: next_at.max(resumes),
            owed_since: record.owed_at.filter(|at| *at <= now),
            last_at: record.last.map(|(at, ..)| at),
            last_status: record.last.map(|(_, status, _)| status),
            last_duration_ms: record.last.map(|(.., duration)| duration),
            last_success: record.last_success,
            last_error,
            last_error_at,
            failures_in_a_row: record.failures_in_a_row,
            warning: record.warning,
            counts: record.counts,
            backoff: BackingOff {
                timeouts: record.timeouts.count,
                until: resumes,
                slots: record.backed_off,
            },
            pause,
            recent: record.recent.to_vec(),
            current: (record.last_success).filter(|_| health == Health::Ok && !record.is_outdated),
            news: record.news,
        }
    }

    fn view(&self) -> JobView {
        let running = self.collecting.then_some(Outcome::Running);
        let last_error = self.last_error_at.zip(self.last_error.clone());
        JobView {
            name: self.source.clone(),
            health: self.health.into(),
            waiting_since: self.owed_since,
            next: self.next_at,
            last_success: self.last_success,
            last_error: last_error.map(|(at, message)| LastError { at, message }),
            failures: self.failures_in_a_row.try_into().unwrap_or(u32::MAX),
            pause: self.pause.clone(),
            recent: self.recent.iter().copied().chain(running).collect(),
            ..JobView::default()
        }
    }
}
