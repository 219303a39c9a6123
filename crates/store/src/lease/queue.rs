//! What a holder has yet to write. It leaves only once durable, so a failed write loses nothing.

use std::collections::BTreeMap;

use super::aging::Ager;
use crate::Entry;
use crate::backend::{Beat, Then, Write};

/// Each thing is kept with its place in the count of all that was ever queued.
pub(super) struct Queue {
    pub(super) aging: Ager,
    changes: BTreeMap<String, (u64, Option<String>)>,
    entries: Vec<(u64, Entry)>,
    beat: Option<(u64, Beat)>,
    /// It has no place, since no write is made for its sake, but the count of writes before it.
    note: Option<(u64, String)>,
    queued: u64,
    /// Everything up to this place is durable.
    saved: u64,
    writes: u64,
    answered: u64,
}

/// What one write carried.
pub(super) struct Receipt {
    up_to: u64,
    sequence: u64,
}

impl Queue {
    pub(super) fn new(aging: Ager) -> Self {
        Self {
            aging,
            changes: BTreeMap::new(),
            entries: Vec::new(),
            beat: None,
            note: None,
            queued: 0,
            saved: 0,
            writes: 0,
            answered: 0,
        }
    }

    pub(super) fn change(&mut self, key: &str, json: Option<String>) {
        self.queued += 1;
        self.changes.insert(key.to_owned(), (self.queued, json));
    }

    pub(super) fn append(&mut self, entry: Entry) {
        self.queued += 1;
        self.entries.push((self.queued, entry));
    }

    pub(super) fn beat(&mut self, beat: Beat) {
        self.queued += 1;
        self.beat = Some((self.queued, beat));
        self.aging.now = beat.now;
    }

    pub(super) fn note(&mut self, json: String) {
        self.note = Some((self.writes, json));
    }

    pub(super) fn demand_a_write(&mut self) {
        self.queued += 1;
    }

    pub(super) fn queued(&self) -> u64 {
        self.queued
    }

    pub(super) fn has_saved(&self, place: u64) -> bool {
        place <= self.saved
    }

    pub(super) fn is_empty(&self) -> bool {
        self.has_saved(self.queued)
    }

    /// Whether a write would carry nothing, and none has gone unanswered with news on its way.
    pub(super) fn is_idle(&self) -> bool {
        self.is_empty() && self.note.is_none() && self.answered == self.writes
    }

    /// All that is unsaved, and the receipt to hand in once it is durable.
    pub(super) fn next_write(&mut self, token: &str, then: Then) -> (Write, Receipt) {
        self.writes += 1;
        let changes = self.changes.iter();
        let write = Write {
            token: token.to_owned(),
            sequence: self.writes,
            changes: changes
                .map(|(key, (_, json))| (key.clone(), json.clone()))
                .collect(),
            entries: self
                .entries
                .iter()
                .map(|(_, entry)| entry.clone())
                .collect(),
            aging: self.aging.aging(),
            beat: self.beat.map(|(_, beat)| beat),
            note: self.note.clone().map(|(_, note)| note),
            then,
        };
        (
            write,
            Receipt {
                up_to: self.queued,
                sequence: self.writes,
            },
        )
    }

    pub(super) fn mark_saved(&mut self, Receipt { up_to, sequence }: Receipt) {
        self.changes.retain(|_, (place, _)| up_to < *place);
        self.entries.retain(|(place, _)| up_to < *place);
        self.beat.take_if(|(place, _)| *place <= up_to);
        self.note.take_if(|(after, _)| *after < sequence);
        self.answered = self.answered.max(sequence);
        self.saved = self.saved.max(up_to);
    }
}
