//! The bundle's side of the store: where it is, what to ask of it, and what the answers mean.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use jiff::Timestamp;
use serde::Deserialize;
use timewindow::{Window, timestamp};
use timewindow_cli::{Failure, Jobs};
use timewindow_runner::store::{self, Error, Lookup, Store};
use timewindow_runner::{LastError, Migrated, Plan, Record, State};

use crate::TOOL;
use crate::config::Config;
use crate::plan::{Keys, Known, Miss, Note, Published, Section, Stamp, Status};

/// The sections as the engine's jobs.
pub(crate) fn jobs(config: &Config) -> Result<Jobs<'_>, Failure> {
    let (sections, by_name) = (&config.bundle.sections, OnceLock::new());
    // Sections may share a key, and its value may be large.
    let wanted = sections.iter().flat_map(|section| lookups(&section.keys));
    Ok(Jobs {
        specs: sections.iter().map(|section| &section.spec).collect(),
        location: config.common.state.locate()?,
        period: config.bundle.period,
        store_timeout: config.store_timeout,
        lookups: Vec::from_iter(BTreeSet::from_iter(wanted.flatten())),
        migrate: Box::new(move |name, records| {
            let named = sections
                .iter()
                .map(|section| (&*section.spec.name, section));
            let section = by_name
                .get_or_init(|| HashMap::<_, _>::from_iter(named))
                .get(name);
            let old = records.get::<Format1>(name)?.zip(records.get(name)?);
            Ok(old.and_then(|(old, note)| old.migrate(name, note, section.copied())))
        }),
        ..Jobs::new(TOOL, "section", &config.common)
    })
}

/// [`jobs`], for a command that judges sections. Refuses a state that cannot hold their keys.
pub(crate) fn jobs_with_keys(config: &Config) -> Result<Jobs<'_>, Failure> {
    let jobs = jobs(config)?;
    match config.need_for_redis() {
        Some(why) if !jobs.location.is_redis() => Err(Failure::usage(format_args!(
            "{why}, and the state is not in Redis; point `state` at the Redis that holds the keys, or remove them from the config"
        ))),
        _ => Ok(jobs),
    }
}

/// Joins each section's plan with its note and its keys.
pub(crate) fn known<'a>(
    jobs: &Jobs,
    state: &State,
    plans: impl IntoIterator<Item = (&'a Section, Plan)>,
) -> Result<Vec<Known>, Error> {
    let stamps = Vec::from_iter(state.published.iter().map(stamp));
    let join = |(section, plan): (&Section, Plan)| {
        let published = gather(&section.keys, &jobs.lookups, &stamps);
        let note = state.note(&section.spec.name)?.unwrap_or_default();
        Ok(Known::new(plan, note, published))
    };
    plans.into_iter().map(join).collect()
}

/// Reads one section's keys.
pub(crate) async fn published(store: &Store, keys: &Keys) -> Result<Published, Error> {
    let asked = Vec::from_iter(BTreeSet::from_iter(lookups(keys).into_iter().flatten()));
    let stamps = Vec::from_iter(store.read(&asked).await?.published.iter().map(stamp));
    Ok(gather(keys, &asked, &stamps))
}

/// Picks what `keys` hold from the answers to `asked`, which is sorted.
fn gather(keys: &Keys, asked: &[Lookup], stamps: &[Stamp]) -> Published {
    let answer = |lookup| stamps.get(asked.binary_search(&lookup).ok()?).copied();
    let [clocks, mut canonical, mut completion] =
        lookups(keys).map(|lookups| lookups.into_iter().filter_map(answer));
    Published::new(clocks, canonical.next(), completion.next())
}

/// The clocks, the canonical key where it need only exist, and the completion key.
fn lookups(keys: &Keys) -> [Vec<Lookup>; 3] {
    let beside_the_clock = keys.freshness.first().and(keys.canonical.clone());
    [
        Vec::from_iter(keys.clocks().iter().cloned().map(Lookup::Value)),
        Vec::from_iter(beside_the_clock.map(Lookup::Exists)),
        Vec::from_iter(keys.completion.clone().map(Lookup::Value)),
    ]
}

fn stamp(answer: &store::Published) -> Stamp {
    match answer {
        store::Published::Missing => Stamp::Missing,
        store::Published::Present => Stamp::Untimed,
        store::Published::Value(value) => Stamp::parse(value),
        store::Published::Ends(start, end) => Stamp::parse_ends(start, end),
    }
}

/// The part of a record of format 1 that is now the engine's. The rest reads as a [`Note`].
#[derive(Deserialize)]
struct Format1 {
    last_run: Option<LastRun>,
    last_error: Option<Miss>,
}

#[derive(Clone, Copy, Deserialize)]
struct LastRun {
    started_at: Timestamp,
    /// `None` if the runner died first.
    status: Option<Status>,
}

impl Format1 {
    fn migrate(self, name: &str, note: Note, section: Option<&Section>) -> Option<Migrated> {
        // A section that never succeeded was being run for the firing before it was first due.
        let first_owed = note.due_since.map(|due| {
            let before = |section: &Section| {
                let reach = Window::ending_at(due, section.spec.longest_delay());
                section.spec.timetable.last_own(reach)
            };
            section.and_then(before).map_or(due, timestamp::just_before)
        });
        let mut record = Record::new(note.last_success.max(note.published).or(first_owed)?);
        let status = self.last_run.map(|run| run.status);
        record.last_start = self.last_run.map(|run| run.started_at);
        record.last_success = note.last_success;
        record.failures = status.flatten().is_some_and(Status::is_failure).into();
        record.interrupted = status == Some(None);
        record.last_error = self.last_error.map(|Miss { at, reason }| LastError {
            at,
            message: reason,
        });
        Some(Migrated {
            name: name.to_owned(),
            record,
            note: serde_json::value::to_raw_value(&note).ok(),
        })
    }
}
