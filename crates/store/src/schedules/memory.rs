//! Schedules that last as long as their process.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Bound::{Included, Unbounded};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use jiff::Timestamp;
use timewindow::timestamp;
use tokio::sync::watch;

use super::contract::{
    Definition, Exchange, Fence, Past, Put, Reply, ScheduleStore, Stored, Then, Verdict, Write,
    overtaken,
};
use super::document::Document;
use crate::Error;

/// The schedules share this many rows of history equally, though each keeps its latest. Failures
/// reach back twice as far.
const HISTORY: u64 = 20_000;

/// Schedules in memory. Clones share them, so schedulers that are given clones are replicas.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    table: Arc<Mutex<Table>>,
    changes: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct Table {
    rows: BTreeMap<Arc<str>, usize>,
    /// Rows stay in their places, so that the queues need no keys.
    places: Vec<Option<Row>>,
    vacant: Vec<usize>,
    /// For each handler, the schedules that nobody holds, by waking time.
    queues: BTreeMap<Arc<str>, BTreeSet<(Timestamp, usize)>>,
    replicas: BTreeMap<i64, Replica>,
    now: Timestamp,
}

#[derive(Debug)]
struct Row {
    stored: Stored,
    wake: Timestamp,
    holder: Option<Fence>,
    history: VecDeque<Past>,
}

#[derive(Debug, Default)]
struct Replica {
    sequence: i64,
    expires: Timestamp,
    /// The places of its claims, so that no write searches all the keys.
    holds: HashMap<Arc<str>, usize>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl ScheduleStore for MemoryStore {
    async fn put(&self, schedules: Vec<Put>) -> Result<(), Error> {
        let mut table = self.table();
        schedules.into_iter().for_each(|put| table.put(put));
        self.changes.send_replace(());
        Ok(())
    }

    async fn remove(&self, key: &str) -> Result<bool, Error> {
        let mut table = self.table();
        let Some(place) = table.rows.remove(key) else {
            return Ok(false);
        };
        table.edit(place, |row| (row.holder, row.wake) = (None, Timestamp::MAX));
        table.places[place] = None;
        table.vacant.push(place);
        Ok(true)
    }

    async fn list(&self, from: &str, limit: usize) -> Result<Vec<Stored>, Error> {
        let table = self.table();
        let keys = table.rows.range::<str, _>((Included(from), Unbounded));
        let rows = keys.flat_map(|(_, &place)| &table.places[place]);
        Ok(rows.take(limit).map(|row| row.stored.clone()).collect())
    }

    async fn control(&self, key: &str, version: i64, controls: Document) -> Result<bool, Error> {
        let mut table = self.table();
        let found = table.find(key);
        let Some((place, _)) = found.filter(|(_, row)| row.stored.version == version) else {
            return Ok(false);
        };
        table.edit(place, |row| {
            row.stored.controls = Some(controls);
            row.touch();
        });
        self.changes.send_replace(());
        Ok(true)
    }

    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error> {
        let table = self.table();
        let rows = (table.find(key).into_iter()).flat_map(|(_, row)| row.history.iter().rev());
        Ok(rows.take(limit).map(|past| past.run.clone()).collect())
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error> {
        let reply = self.table().exchange(exchange)?;
        let has_news = !(reply.verdicts.is_empty() && reply.claimed.is_empty());
        if has_news && 1 < self.changes.receiver_count() {
            self.changes.send_replace(());
        }
        Ok(reply)
    }

    fn changes(&self) -> Option<watch::Receiver<()>> {
        Some(self.changes.subscribe())
    }
}

impl Table {
    fn find(&self, key: &str) -> Option<(usize, &Row)> {
        let place = *self.rows.get(key)?;
        Some((place, self.places[place].as_ref()?))
    }

    /// Changes a row, and keeps the queues and the replicas' claims in step with it.
    fn edit(&mut self, place: usize, change: impl FnOnce(&mut Row)) {
        let Some(row) = &mut self.places[place] else {
            return;
        };
        let (holder, wake) = (row.holder, row.wake);
        if holder.is_none()
            && let Some(queue) = self.queues.get_mut(&row.stored.definition.handler)
        {
            queue.remove(&(wake, place));
        }
        change(row);
        if row.holder.is_none() && row.wake != Timestamp::MAX {
            let handler = Arc::clone(&row.stored.definition.handler);
            (self.queues.entry(handler).or_default()).insert((row.wake, place));
        }
        if holder != row.holder {
            let key = &row.stored.definition.key;
            if let Some(old) = holder.and_then(|old| self.replicas.get_mut(&old.replica)) {
                old.holds.remove(key);
            }
            if let Some(new) = (row.holder).and_then(|new| self.replicas.get_mut(&new.replica)) {
                new.holds.insert(Arc::clone(key), place);
            }
        }
    }

    fn put(&mut self, put: Put) {
        let (definition, wake) = (put.definition, put.wake);
        let Some((place, row)) = self.find(&definition.key) else {
            let place = self.vacant.pop().unwrap_or(self.places.len());
            self.places
                .resize_with(self.places.len().max(place + 1), || None);
            self.rows.insert(Arc::clone(&definition.key), place);
            self.places[place] = Some(Row::new(definition, put.record));
            return self.edit(place, |row| row.wake = wake.unwrap_or(Timestamp::MAX));
        };
        let (old, mut new) = (&*row.stored.definition, definition);
        if old.schedule == new.schedule {
            new.since = old.since;
        }
        if *old != new {
            self.edit(place, |row| {
                row.stored.definition = Arc::new(new);
                row.touch();
            });
        }
    }

    fn exchange(&mut self, exchange: &Exchange) -> Result<Reply, Error> {
        let Exchange { fence, now, .. } = *exchange;
        let replica = self.replicas.entry(fence.replica).or_default();
        if fence.sequence <= replica.sequence {
            return Err(overtaken());
        }
        (replica.sequence, replica.expires) = (fence.sequence, timestamp::add(now, exchange.lease));
        if timestamp::add(now, Exchange::SKEW) < std::mem::replace(&mut self.now, now) {
            (0..self.places.len()).for_each(|place| self.edit(place, Row::touch));
        }
        if let Some(first) = exchange.unanswered {
            self.release(fence.replica, first);
        }
        let writes = exchange.writes.iter();
        let mut reply = Reply {
            verdicts: writes.map(|write| self.write(write, exchange)).collect(),
            ..Reply::default()
        };

        let others = (self.replicas.iter())
            .filter(|(id, replica)| **id != fence.replica && !replica.holds.is_empty());
        for (id, expires) in Vec::from_iter(others.map(|(id, replica)| (*id, replica.expires))) {
            if expires <= now && !exchange.wants.is_empty() {
                self.release(id, 0);
            } else if now < expires {
                reply.next = reply.next.into_iter().chain([expires]).min();
            }
        }
        for want in &exchange.wants {
            for taken in 0..=want.room {
                let queue = self.queues.get(&want.handler);
                let Some(&(wake, place)) = queue.and_then(BTreeSet::first) else {
                    break;
                };
                if now < wake || taken == want.room {
                    reply.next = reply.next.into_iter().chain([wake]).min();
                    break;
                }
                self.edit(place, |row| {
                    row.holder = Some(fence);
                    reply.claimed.push(row.stored.clone());
                });
            }
        }
        Ok(reply)
    }

    fn write(&mut self, write: &Write, exchange: &Exchange) -> Verdict {
        let Some((place, row)) = (self.replicas[&exchange.fence.replica].holds.get(&write.key))
            .and_then(|&place| Some((place, self.places[place].as_ref()?)))
            .filter(|(_, row)| row.holder.is_some_and(|held| held.sequence == write.claim))
        else {
            return Verdict::Fenced;
        };
        if write.completed == Some(true) {
            return Verdict::Contradicted;
        }
        let is_current = row.stored.version == write.version;
        let share = (HISTORY / self.rows.len() as u64).max(1);
        self.edit(place, |row| {
            row.stored.record = write.record.clone().or(row.stored.record.take());
            for past in &write.history {
                if row.history.back().is_none_or(|last| last.id < past.id) {
                    row.make_room(past.id, share, exchange.forget_before);
                    row.history.push_back(past.clone());
                }
            }
            if let Then::Release(wake) = write.then {
                row.holder = None;
                if is_current {
                    row.wake = wake.unwrap_or(Timestamp::MAX);
                }
            }
        });
        if is_current {
            Verdict::Written
        } else {
            Verdict::Outdated
        }
    }

    /// Gives back a replica's claims from the `first` on.
    fn release(&mut self, replica: i64, first: i64) {
        for place in Vec::from_iter(self.replicas[&replica].holds.values().copied()) {
            self.edit(place, |row| {
                row.holder = row.holder.filter(|held| held.sequence < first)
            });
        }
    }
}

impl Row {
    fn new(definition: Definition, record: Document) -> Self {
        Self {
            stored: Stored {
                definition: Arc::new(definition),
                version: 0,
                controls: None,
                record: Some(record),
                completed: false,
            },
            wake: Timestamp::MAX,
            holder: None,
            history: VecDeque::with_capacity(1),
        }
    }

    /// Drops the history that the row `id` leaves too far behind.
    fn make_room(&mut self, id: u64, share: u64, forget_before: Timestamp) {
        let is_out = |old: &Past| share << u8::from(old.failed) <= id - old.id;
        while (self.history.front()).is_some_and(|old| is_out(old) || old.at < forget_before) {
            self.history.pop_front();
        }
        // A success may lie behind a failure that stays.
        let edge = self.history.partition_point(|old| share < id - old.id);
        if self.history.get(edge).is_some_and(is_out) {
            self.history.remove(edge);
        }
    }

    fn touch(&mut self) {
        self.stored.version += 1;
        self.wake = Timestamp::MIN;
    }
}
