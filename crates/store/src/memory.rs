//! State in this process, which behaves as a server's does.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::backend::{Answer, Bid, Then, Write, Written, async_trait};
use crate::{
    Backend, Claim, Entry, Error, LEASE_TERM, Lookup, Page, Position, Query, Records, Scope,
    Snapshot,
};

/// The bytes of a scope's newest entries that are kept, and as many again of older failures.
const HISTORY_BYTES: usize = 16 << 20;

/// A store in memory. Its clones share their data, as hosts share a server. Leases and claims
/// expire by tokio's clock, so a test can pause and advance it.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<Data>>);

impl Memory {
    /// One host's way to `scope`, for [`Store::with`](crate::Store::with).
    pub fn backend(&self, scope: Scope) -> impl Backend + use<> {
        Client {
            memory: self.clone(),
            scope,
            claimant: uuid::Uuid::new_v4(),
        }
    }
}

#[derive(Debug, Default)]
struct Data {
    scopes: HashMap<String, State>,
    notes: HashMap<String, Records>,
}

#[derive(Debug, Default)]
struct State {
    format: u32,
    heartbeat: Option<Timestamp>,
    /// The last holder's token, its last write, and the end of its term unless it gave that back.
    owner: String,
    sequence: u64,
    term_ends: Option<Instant>,
    overdue_at: Option<Timestamp>,
    records: Records,
    controls: Records,
    /// Who has each claim, or its note once it is settled; since when, and for how long.
    claims: HashMap<String, (Result<uuid::Uuid, String>, Instant, Duration)>,
    history: History,
    memo: Option<String>,
}

#[derive(Debug, Default)]
struct History {
    entries: BTreeMap<Position, Entry>,
    positions: HashMap<(String, u64), Position>,
    /// How many entries the last pruning left.
    kept: usize,
}

struct Client {
    memory: Memory,
    scope: Scope,
    claimant: uuid::Uuid,
}

impl Client {
    fn data(&self) -> MutexGuard<'_, Data> {
        self.memory.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, step: impl FnOnce(&mut State) -> T) -> Result<T, Error> {
        let mut data = self.data();
        let state = data.scopes.entry(self.scope.id()).or_default();
        Error::check_format(state.format, self.scope.format())?;
        Ok(step(state))
    }
}

#[async_trait]
impl Backend for Client {
    async fn acquire(&self, Bid { token, beat }: Bid) -> Result<Answer, Error> {
        self.with(|state| {
            let previous_heartbeat = state.heartbeat.replace(beat.now);
            if state.remaining().is_some() && state.owner != token {
                return Answer::Held {
                    previous_heartbeat,
                    token: state.owner.clone(),
                    overdue: state.overdue_at.is_some_and(|at| at < beat.now),
                    remaining: state.remaining(),
                };
            }
            (state.format, state.owner, state.sequence) = (self.scope.format(), token, 0);
            state.term_ends = Some(Instant::now() + LEASE_TERM);
            state.overdue_at = beat.overdue_at();
            Answer::Won {
                previous_heartbeat,
                controls: state.controls.clone(),
                memo: state.memo.clone(),
            }
        })
    }

    async fn read(&self, _: &[Lookup]) -> Result<Snapshot, Error> {
        let mut snapshot = self.with(|state| Snapshot {
            records: state.records.clone(),
            heartbeat: state.heartbeat,
            controls: state.controls.clone(),
            ..Snapshot::default()
        })?;
        if let Some((family, variant)) = self.scope.family() {
            snapshot.siblings = self.data().notes.get(family).cloned().unwrap_or_default();
            snapshot.siblings.0.remove(variant);
        }
        Ok(snapshot)
    }

    async fn write(&self, mut write: Write) -> Result<Written, Error> {
        let note = write.note.take();
        let mut data = self.data();
        let written = data
            .scopes
            .entry(self.scope.id())
            .or_default()
            .write(write)?;
        if let Some(((family, variant), note)) = self.scope.family().zip(note) {
            set(
                data.notes.entry(family.to_owned()).or_default(),
                variant.to_owned(),
                Some(note),
            );
        }
        Ok(written)
    }

    async fn history(&self, query: &Query) -> Result<Page, Error> {
        self.with(|state| {
            let before = query.before.unwrap_or(Position(u64::MAX));
            let entries = state.history.entries.range(..before).rev();
            let matches = entries.filter(|(_, entry)| {
                (query.jobs.is_empty() || query.jobs.contains(&entry.job))
                    && query.since.is_none_or(|since| since <= entry.at)
                    && query.until.is_none_or(|until| entry.at <= until)
                    && (entry.failed || !query.failed)
            });
            let matches = matches.take(query.wanted());
            let bare = matches.map(|(at, entry)| {
                (
                    *at,
                    Entry {
                        output: None,
                        ..entry.clone()
                    },
                )
            });
            query.page(bare.collect())
        })
    }

    async fn output(&self, job: &str, id: u64) -> Result<Option<String>, Error> {
        self.with(|State { history, .. }| {
            let position = history.positions.get(&(job.to_owned(), id))?;
            history.entries.get(position)?.output.clone()
        })
    }

    async fn control(&self, key: &str, json: Option<String>) -> Result<(), Error> {
        self.with(|state| set(&mut state.controls, key.to_owned(), json))
    }

    async fn claim(&self, key: &str, hold: Duration) -> Result<Claim, Error> {
        self.with(|State { claims, .. }| {
            claims.retain(|_, (_, since, lasts)| since.elapsed() < *lasts);
            match claims.get(key) {
                Some((Err(note), ..)) => Claim::Done(note.clone()),
                Some((Ok(other), since, lasts)) if *other != self.claimant => Claim::Held {
                    remaining: lasts.saturating_sub(since.elapsed()),
                },
                _ => {
                    claims.insert(key.to_owned(), (Ok(self.claimant), Instant::now(), hold));
                    Claim::Won
                }
            }
        })
    }

    async fn settle(&self, key: &str, note: &str, keep: Duration) -> Result<(), Error> {
        self.with(|state| {
            state
                .claims
                .insert(key.to_owned(), (Err(note.to_owned()), Instant::now(), keep));
        })
    }
}

impl State {
    fn remaining(&self) -> Option<Duration> {
        Some(self.term_ends? - Instant::now()).filter(|left| !left.is_zero())
    }

    fn write(&mut self, write: Write) -> Result<Written, Error> {
        if self.owner != write.token {
            return Err(Error::LeaseLost);
        }
        if self.sequence < write.sequence {
            self.sequence = write.sequence;
            for (key, json) in write.changes {
                set(&mut self.records, key, json);
            }
            if let Some(beat) = write.beat {
                (self.heartbeat, self.overdue_at) = (Some(beat.now), beat.overdue_at());
            }
            if !write.entries.is_empty() {
                self.history.append(write.entries, write.aging.cutoff);
                self.memo = Some(write.aging.memo);
            }
        }
        let held = self.remaining().is_some();
        self.term_ends = (held && write.then == Then::Renew).then(|| Instant::now() + LEASE_TERM);
        let controls = self.controls.clone();
        Ok(Written { held, controls })
    }
}

impl History {
    fn append(&mut self, entries: Vec<Entry>, cutoff: Timestamp) {
        for entry in entries {
            let next = Position(
                self.entries
                    .last_key_value()
                    .map_or(1, |(last, _)| last.0 + 1),
            );
            let position = self.positions.entry((entry.job.clone(), entry.id));
            self.entries.insert(*position.or_insert(next), entry);
        }
        // Only after it has grown by a quarter, so that the cost for each entry is constant.
        if self.kept + self.kept / 4 < self.entries.len() {
            self.prune(cutoff);
        }
    }

    fn prune(&mut self, cutoff: Timestamp) {
        let (mut jobs, mut bytes) = (HashSet::new(), 0);
        for (position, entry) in std::mem::take(&mut self.entries).into_iter().rev() {
            let room = HISTORY_BYTES * if entry.failed { 2 } else { 1 };
            if jobs.insert(entry.job.clone()) || (cutoff <= entry.at && bytes < room) {
                bytes += size_of::<Entry>()
                    + entry.json.len()
                    + entry.output.as_ref().map_or(0, String::len);
                self.entries.insert(position, entry);
            } else {
                self.positions.remove(&(entry.job, entry.id));
            }
        }
        self.kept = self.entries.len();
    }
}

fn set(records: &mut Records, key: String, json: Option<String>) {
    match json {
        Some(json) => records.0.insert(key, json),
        None => records.0.remove(&key),
    };
}
