//! Doubting the clock.
//!
//! A clock that jumps ahead looks just like a long pause between two snapshots. So the longest pause
//! does not count towards age until it is itself older than the retention. By then, whatever came
//! before it has expired by either clock.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use timewindow::timestamp;

use crate::file::Micros;

/// A time in which nothing was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pause {
    from: Timestamp,
    to: Timestamp,
}

impl Pause {
    /// A shorter one is taken at its word.
    const SHORTEST: Duration = Duration::from_secs(60);

    /// The longest that ended within `retention` of `now`, or that lasts until `now`.
    pub(crate) fn longest(
        db: &Connection,
        now: Timestamp,
        retention: Duration,
    ) -> rusqlite::Result<Option<Self>> {
        let last = db
            .prepare_cached("SELECT started_at FROM snapshots ORDER BY id DESC LIMIT 1")?
            .query_one([], |row| row.get(0))
            .optional()?;
        let ongoing = last.map(|Micros(from)| Self { from, to: now });
        let earlier = Self::remembered(db)?.map(|pause| Self {
            // A clock that is put right takes its jump back.
            to: pause.to.min(now),
            ..pause
        });
        let doubted = |pause: &Self| {
            Self::SHORTEST <= pause.length() && timestamp::age(pause.to, now) <= retention
        };
        let pauses = earlier.into_iter().chain(ongoing).filter(doubted);
        Ok(pauses.max_by_key(|pause| pause.length()))
    }

    /// Stores the [longest](Self::longest), before a new snapshot ends it.
    pub(crate) fn remember(
        db: &Connection,
        now: Timestamp,
        retention: Duration,
    ) -> rusqlite::Result<()> {
        if let Some(pause) = Self::longest(db, now, retention)?
            && Some(pause) != Self::remembered(db)?
        {
            let [from, to] = [pause.from, pause.to].map(Timestamp::as_microsecond);
            db.execute_batch(
                "CREATE TABLE IF NOT EXISTS pause (began INTEGER NOT NULL, ended INTEGER NOT NULL)",
            )?;
            db.execute(
                "REPLACE INTO pause (rowid, began, ended) VALUES (1, ?, ?)",
                [from, to],
            )?;
        }
        Ok(())
    }

    pub(crate) fn length(self) -> Duration {
        timestamp::age(self.from, self.to)
    }

    fn remembered(db: &Connection) -> rusqlite::Result<Option<Self>> {
        if !db.table_exists(None, "pause")? {
            return Ok(None);
        }
        let row = db.query_one("SELECT began, ended FROM pause", [], |row| row.try_into());
        Ok(row
            .optional()?
            .map(|(Micros(from), Micros(to))| Self { from, to }))
    }
}
