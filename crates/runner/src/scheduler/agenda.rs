//! Who wakes when. One timer serves them all.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;

/// A waking time for each of some jobs.
#[derive(Clone, Debug)]
pub struct Agenda<K> {
    /// The clock's latest reading.
    seen: Timestamp,
    by_time: BTreeSet<(Timestamp, K)>,
    by_key: BTreeMap<K, Timestamp>,
}

impl<K: Clone + Ord> Agenda<K> {
    /// Sets when `key` wakes, in place of any earlier word. `None` is never.
    pub fn set(&mut self, key: K, at: Option<Timestamp>) {
        if let Some(before) = self.by_key.remove(&key) {
            self.by_time.remove(&(before, key.clone()));
        }
        if let Some(at) = at {
            self.by_time.insert((at, key.clone()));
            self.by_key.insert(key, at);
        }
    }

    /// Takes a reading of the clock, and says whether it was set back. Every waking time may then
    /// be too late.
    pub fn read_clock(&mut self, now: Timestamp) -> bool {
        now < std::mem::replace(&mut self.seen, now)
    }

    /// Makes them all due.
    pub(crate) fn wake_all(&mut self) {
        for key in Vec::from_iter(self.by_key.keys().cloned()) {
            self.set(key, Some(Timestamp::MIN));
        }
    }

    /// Makes `key` due, if it has a waking time.
    pub fn wake(&mut self, key: K) {
        if self.by_key.contains_key(&key) {
            self.set(key, Some(Timestamp::MIN));
        }
    }

    /// Whether `key` is due at the latest reading.
    pub fn is_due(&self, key: &K) -> bool {
        self.by_key.get(key).is_some_and(|&at| at <= self.seen)
    }

    /// Takes the one that has been due the longest at the latest reading.
    pub fn pop(&mut self) -> Option<K> {
        self.by_time.first().filter(|(at, _)| *at <= self.seen)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }

    /// The readings of the clock at which none is due, and the clock has not been set back.
    pub fn quiet(&self) -> Range<Timestamp> {
        self.seen..self.by_time.first().map_or(Timestamp::MAX, |(at, _)| *at)
    }
}

impl<K> Default for Agenda<K> {
    fn default() -> Self {
        Self {
            seen: Timestamp::MIN,
            by_time: BTreeSet::new(),
            by_key: BTreeMap::new(),
        }
    }
}
