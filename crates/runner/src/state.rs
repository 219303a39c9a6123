//! What the store holds for a set of jobs, as one batched read finds it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use timewindow::timestamp;
use timewindow_store::{Error, Lookup, Published, Records, Store};

use crate::control::Key;
use crate::{Controls, Hint, Plan, Record, Source, Spec, Tick, Timetable};

/// The version of the records that the engine keeps, for a [`Scope`](timewindow_store::Scope).
pub const FORMAT: u32 = 2;

/// Holds the time of the latest tick. Records of format 1 had their job's name for a key, and no
/// name is empty, so it also shows that the records are the engine's.
pub(crate) const TICK_KEY: &str = "";
pub(crate) const JOB_PREFIX: &str = "job:";
pub(crate) const NOTE_PREFIX: &str = "note:";

/// Turns the record of format 1 at a key into the engine's. `None` drops it.
pub type Migrate<'a> = &'a (dyn Fn(&str, &Records) -> Result<Option<Migrated>, Error> + Sync);

/// A job's state, carried over from format 1.
#[derive(Debug)]
pub struct Migrated {
    /// The job's name.
    pub name: String,
    /// Its record.
    pub record: Record,
    /// Its [note](State::note).
    pub note: Option<Box<RawValue>>,
}

/// The state of a set of jobs. Reading it needs no lease, and changes nothing.
#[derive(Debug, Default)]
pub struct State {
    /// When the lease was last asked for, by a tick or by an operator.
    pub heartbeat: Option<Timestamp>,
    /// One answer for each lookup, in order.
    pub published: Vec<Published>,
    pub(crate) records: BTreeMap<String, Record>,
    pub(crate) notes: BTreeMap<String, Box<RawValue>>,
    pub(crate) controls: Arc<Records>,
    /// When the jobs were last judged.
    pub(crate) previous: Option<Timestamp>,
    /// The keys of format 1 that were read, for a holder to replace.
    pub(crate) outdated: Vec<String>,
    /// The latest slot that each job has lost in this session, even if it is lost no more. Whoever
    /// tells of them takes them out.
    pub new_losses: HashMap<String, Timestamp>,
    /// Up to when the same jobs owed nothing against another target.
    pub elsewhere: Option<Timestamp>,
}

impl State {
    /// Reads it in one round trip, with the keys in `lookups`.
    ///
    /// # Errors
    /// When the store fails, or a record is damaged. Neither is ever taken for "no record".
    pub async fn read(
        store: &Store,
        lookups: &[Lookup],
        migrate: Migrate<'_>,
    ) -> Result<Self, Error> {
        let snapshot = store.read(lookups).await?;
        let stored = &snapshot.records;
        let previous: Option<Option<Timestamp>> = stored.get(TICK_KEY)?;
        let mut state = Self {
            heartbeat: snapshot.heartbeat,
            published: snapshot.published,
            controls: Arc::new(snapshot.controls),
            previous: previous.flatten(),
            ..Self::default()
        };
        for target in snapshot.siblings.keys() {
            state.elsewhere = state.elsewhere.max(snapshot.siblings.get(target)?);
        }
        for key in stored.keys() {
            if previous.is_none() {
                state.outdated.push(key.to_owned());
                if let Some(Migrated { name, record, note }) = migrate(key, stored)? {
                    state.notes.extend(note.map(|note| (name.clone(), note)));
                    state.records.insert(name, record);
                }
            } else if let Some(name) = key.strip_prefix(JOB_PREFIX) {
                state
                    .records
                    .extend(stored.get(key)?.map(|record| (name.to_owned(), record)));
            } else if let Some(name) = key.strip_prefix(NOTE_PREFIX) {
                state
                    .notes
                    .extend(stored.get(key)?.map(|note| (name.to_owned(), note)));
            }
        }
        Ok(state)
    }

    /// When a tick last judged the jobs. A retry or a backfill is none.
    pub fn last_tick(&self) -> Option<Timestamp> {
        // Format 1 has only the heartbeat, and nothing but ticks wrote it.
        let is_outdated = !self.outdated.is_empty();
        self.previous.or(self.heartbeat.filter(|_| is_outdated))
    }

    /// When a tick or a watch last asked a [borrower](crate::Options::borrows) for the lease.
    pub fn wanted_at(&self) -> Option<Timestamp> {
        self.controls.get(&Key::Wanted.text()).ok().flatten()
    }

    /// Whether any tick has come before.
    pub fn remembers(&self) -> bool {
        self.heartbeat.is_some() || self.previous.is_some()
    }

    /// Whether the last tick did not have `job` in its config, or had it switched off. Format 1 did
    /// not say.
    pub fn lacks(&self, job: &str) -> bool {
        self.previous.is_some() && self.record(job).is_none_or(|record| record.off)
    }

    /// Whether the last tick had the job with these firings.
    pub fn has_timetable_of(&self, spec: &Spec) -> bool {
        let stored = self.record(&spec.name).and_then(|it| it.timetable.as_ref());
        stored == Some(spec.timetable.written())
    }

    /// A job's record, as it was last stored.
    pub fn record(&self, job: &str) -> Option<&Record> {
        self.records.get(job)
    }

    /// Gives each of `specs` that has no record that of its [former name](Spec::formerly), or the one
    /// that it had before a rename that is now undone. `stays` tells of the jobs that go on though
    /// they are not in `specs`. Returns the names whose records changed.
    pub fn follow_renames(
        &mut self,
        specs: &[&Arc<Spec>],
        stays: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let new = Vec::from_iter(
            specs
                .iter()
                .filter(|spec| self.record(&spec.name).is_none()),
        );
        if new.is_empty() {
            return Vec::new();
        }
        let renamed = self.records.iter();
        let renamed =
            renamed.filter_map(|(job, record)| Some((record.formerly.clone()?, job.clone())));
        let heirs: HashMap<_, _> = renamed.collect();
        let mut changed = Vec::new();
        for spec in new {
            let heir = heirs.get(&spec.name);
            let is_gone =
                |job: &&String| !stays(job) && specs.iter().all(|spec| spec.name != **job);
            let mut olds = spec.formerly.iter().chain(heir.filter(is_gone));
            let old = olds.find(|old| self.records.contains_key(*old));
            let controls = old.or(heir).and_then(|job| self.controls(job).ok());
            let pause = controls.and_then(|mut it| it.pauses.pop()).map(Box::new);
            let (other, record) =
                if let Some((old, record)) = old.and_then(|old| self.records.remove_entry(old)) {
                    let formerly = Some(old.clone());
                    (
                        old,
                        Record {
                            formerly,
                            pause,
                            ..record
                        },
                    )
                } else if let Some((heir, kept)) =
                    heir.and_then(|heir| Some((heir, self.records.get_mut(heir)?)))
                {
                    // Another job takes the name. Its rows must not overwrite those that are under it.
                    (kept.formerly, kept.pause) = (None, pause);
                    let record = Record {
                        rows: kept.rows,
                        off: true,
                        ..Record::new(self.previous.unwrap_or(kept.cursor))
                    };
                    (heir.clone(), record)
                } else {
                    continue;
                };
            self.records.insert(spec.name.clone(), record);
            changed.extend([other, spec.name.clone()]);
        }
        changed
    }

    /// The name under which a job's earlier history is, unless another job has taken that since.
    pub(crate) fn formerly(&self, job: &str) -> Option<&str> {
        let old = self.record(job)?.formerly.as_deref();
        old.filter(|old| !self.records.contains_key(*old))
    }

    /// The name of each job that has a record, even if it has left the config.
    pub fn jobs(&self) -> impl Iterator<Item = &str> {
        self.records.keys().map(String::as_str)
    }

    /// What a job's owner keeps beside its record. The engine does not read it.
    ///
    /// # Errors
    /// When it is not a `T`.
    pub fn note<T: DeserializeOwned>(&self, job: &str) -> Result<Option<T>, Error> {
        let decoded = self
            .notes
            .get(job)
            .map(|json| serde_json::from_str(json.get()));
        decoded.transpose().map_err(|cause| Error::Damaged {
            key: format!("{NOTE_PREFIX}{job}"),
            cause: cause.to_string(),
        })
    }

    /// What operators have asked of a job.
    ///
    /// # Errors
    /// When a control is damaged.
    pub fn controls(&self, job: &str) -> Result<Controls, Error> {
        let inherited = self.record(job).and_then(|record| record.pause.as_deref());
        Controls::of(job, self.formerly(job), inherited, &self.controls)
    }

    /// Judges the jobs at `tick`, as a real tick would, and stores nothing.
    ///
    /// # Errors
    /// When a control is damaged.
    pub fn plan(&self, specs: &[&Arc<Spec>], tick: &Tick) -> Result<Vec<Plan>, Error> {
        Ok(self.plan_idle(specs, tick, |_| false)?.0)
    }

    /// The plans of those of `specs` that are not busy, and of the jobs that have just left them.
    pub(crate) fn plan_idle(
        &self,
        specs: &[&Arc<Spec>],
        tick: &Tick,
        is_busy: impl Fn(&str) -> bool,
    ) -> Result<(Vec<Plan>, Vec<Plan>), Error> {
        let mut tick = self.recall(tick);
        let present: HashSet<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
        let gone = self.records.iter().filter(|(name, record)| {
            !(record.off || present.contains(name.as_str()) || is_busy(name))
        });
        let mut retired = Vec::new();
        let mut owed_since = None;
        for (name, record) in gone {
            let timetable = record.timetable.as_ref().map(Timetable::from);
            let spec = Spec::new(name, timetable.unwrap_or_default(), Duration::ZERO);
            let owed = spec
                .timetable
                .first_own(timewindow::Window::new(record.cursor, tick.now));
            let lost = record.wanted_losses(self.controls(name)?.dismissed);
            owed_since = owed_since.into_iter().chain(owed).chain(lost).min();
            let spec = Arc::new(Spec {
                enabled: false,
                ..spec
            });
            retired.push(self.plan_one(&spec, &tick)?);
        }
        // A new job may be an old one renamed, so what that one still owed is in doubt too.
        if let Some((owed, previous)) = owed_since.zip(tick.earlier()) {
            tick.hint.get_or_insert(Hint::new(
                Source::PreviousTick,
                timestamp::just_before(owed).min(previous),
                tick.floor(),
            ));
        }
        let idle = specs.iter().filter(|spec| !is_busy(&spec.name));
        let plans = idle.map(|spec| self.plan_one(spec, &tick));
        Ok((plans.collect::<Result<_, _>>()?, retired))
    }

    /// Judges one job at `tick`, as [`Session::plan_only`](crate::Session::plan_only) would, and
    /// stores nothing.
    ///
    /// # Errors
    /// When a control is damaged.
    pub fn plan_only(&self, spec: &Arc<Spec>, tick: &Tick) -> Result<Plan, Error> {
        self.plan_one(spec, &self.recall(tick))
    }

    pub(crate) fn plan_one(&self, spec: &Arc<Spec>, tick: &Tick) -> Result<Plan, Error> {
        let record = self.record(&spec.name).cloned();
        Ok(Plan::new(spec, record, &self.controls(&spec.name)?, tick))
    }

    /// `tick`, with what the state knows of earlier ones.
    pub(crate) fn recall(&self, tick: &Tick) -> Tick {
        // A tick that died before it stored anything owed its last period.
        let unrecorded = self.heartbeat.map(|at| timestamp::sub(at, tick.period));
        let previous = tick.previous.or(self.previous).or(unrecorded);
        let elsewhere = self
            .elsewhere
            .filter(|&done| previous.is_none() && done <= tick.now);
        let elsewhere = elsewhere.map(|done| Hint::new(Source::OtherTarget, done, tick.now));
        Tick {
            previous,
            hint: tick.hint.or(elsewhere),
            ..*tick
        }
    }
}
