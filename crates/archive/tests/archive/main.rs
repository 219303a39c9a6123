//! The archive, on real files.

#![cfg(test)]

mod damage;
mod extracts;
mod keyframes;
mod pruning;
mod storing;
mod upgrade;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use timewindow_archive::*;

const DAY: Duration = Duration::from_hours(24);
const ROOMY: Retention = Retention {
    age: Duration::MAX,
    good: 1,
    bytes: u64::MAX,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    stored: u32,
    lost: u32,
}

impl Record for Tally {
    type Event = ();

    fn apply(&mut self, (): &()) {
        self.stored += 1;
    }

    fn apply_lost(&mut self, (): &()) {
        self.lost += 1;
    }
}

struct Rig(TempDir);

impl Rig {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("data.db")
    }

    fn open(&self, retention: Retention) -> Result<Archive<Tally>, Error> {
        Archive::open(Lock::take(&self.path())?.unwrap(), retention)
    }

    /// Opens it, stores each change at its own time, and closes it.
    async fn store(&self, retention: Retention, changes: impl IntoIterator<Item = Change<()>>) {
        let archive = self.open(retention).unwrap();
        for change in changes {
            let now = change.entry.as_ref().unwrap().snapshot.started_at;
            archive.write(vec![change], now).await.unwrap();
        }
        archive.close().await;
    }

    fn read(&self) -> Reader {
        Reader::open(&self.path()).unwrap()
    }

    fn export(&self, filter: &Filter) -> Export {
        self.read().export(filter).unwrap()
    }

    fn ids(&self) -> Vec<i64> {
        ids(self.export(&Filter::default()))
    }

    fn texts(&self) -> Vec<String> {
        let entries = self.export(&Filter::default());
        entries.map(|it| it.unwrap().data.unwrap()).collect()
    }

    fn number(&self, query: &str) -> u64 {
        let db = Connection::open(self.path()).unwrap();
        db.query_one(query, [], |row| row.get(0)).unwrap()
    }

    fn sql(&self, statements: &str) {
        Connection::open(self.path())
            .unwrap()
            .execute_batch(statements)
            .unwrap();
    }
}

fn ids(export: Export) -> Vec<i64> {
    export
        .map(|entry| entry.unwrap().snapshot.id.unwrap())
        .collect()
}

fn day(n: u32) -> Timestamp {
    Timestamp::UNIX_EPOCH + DAY * n
}

fn change(source: &str, status: Status, at: Timestamp, data: impl Into<String>) -> Change<()> {
    let snapshot = Snapshot {
        id: None,
        source: source.to_owned(),
        trigger: Trigger::Schedule,
        slot: Some(at),
        attempt: 1,
        started_at: at,
        duration_ms: 12,
        status,
        error: (status != Status::Ok).then(|| "it failed".into()),
        warning: None,
    };
    let data = Some(data.into());
    Change {
        source: source.into(),
        event: (),
        entry: Some(Entry { snapshot, data }),
    }
}

fn daily(days: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Change<()>> {
    days.into_iter()
        .map(|n| change("a", Status::Ok, day(n), ""))
}

/// Text that compresses to about half its length.
fn noise(bytes: usize) -> String {
    let mut random = vec![0; bytes / 2];
    getrandom::fill(&mut random).unwrap();
    random.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Rows of statistics, of about `bytes`. Every hundredth has a counter that rises with `n`.
fn statistics(bytes: usize, n: u32) -> String {
    let row = |row: u32| {
        let name = row.wrapping_mul(2_654_435_761);
        let scans = if row.is_multiple_of(100) { n * 7 } else { 0 };
        format!(r#"{{"table":"t{name:08x}","scans":{scans},"vacuumed":null}},"#)
    };
    (0..bytes as u32 / 50).map(row).collect()
}

/// Those of source `a`, one for each of `days`.
fn alike(bytes: usize, days: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Change<()>> {
    (days.into_iter()).map(move |n| change("a", Status::Ok, day(n), statistics(bytes, n)))
}
