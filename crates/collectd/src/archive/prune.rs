//! Retention: the oldest snapshots go first, but never a source's last good one.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::{Connection, TransactionBehavior};
use timewindow::timestamp;

/// What is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retention {
    pub age: Duration,
    pub bytes: u64,
}

pub(super) struct Pruner {
    retention: Retention,
    calendar: Option<Calendar>,
    /// Size has taken snapshots that age would have kept, and the log has said so.
    warned: bool,
}

impl Pruner {
    pub(super) fn new(retention: Retention) -> Self {
        Self {
            retention,
            calendar: None,
            warned: false,
        }
    }

    pub(super) fn set(&mut self, retention: Retention) {
        self.retention = retention;
    }

    /// Removes what is too old at `now`, and makes room for `incoming` bytes.
    pub(super) fn prune(
        &mut self,
        db: &mut Connection,
        now: Timestamp,
        incoming: u64,
    ) -> rusqlite::Result<()> {
        let reading = Reading {
            wall: now,
            taken: Instant::now(),
        };
        let today = self
            .calendar
            .get_or_insert(Calendar::new(reading))
            .date(reading);
        let cutoff = timestamp::sub(today, self.retention.age);
        while delete_oldest(db, cutoff, u64::MAX)? {}

        let limit = self.retention.bytes;
        // Going a little below the limit spares the next writes a pruning each.
        while let Some(excess) = (Space::of(db)?.used() + incoming).checked_sub(limit)
            && delete_oldest(db, Timestamp::MAX, excess + limit / 32 + 1)?
        {
            if !std::mem::replace(&mut self.warned, true) {
                tracing::warn!(
                    "`max_size` is reached, so the oldest snapshots go before `retention` ends"
                );
            }
        }
        shrink(db, limit)
    }
}

/// The rows or pages of one transaction. It needs log space, which a full disk lacks.
const STEP: u32 = 1024;
/// About what a row and its index entries take, beside its data.
const ROW_BYTES: u64 = 96;

/// Deletes one step of the oldest snapshots before `cutoff`, up to `bytes`. False if there are none.
fn delete_oldest(db: &mut Connection, cutoff: Timestamp, bytes: u64) -> rusqlite::Result<bool> {
    in_a_step_that_fits(db, |db, rows| {
        let (mut doomed, mut freed) = (Vec::<i64>::new(), 0);
        let mut oldest = db.prepare_cached(
            "SELECT id, coalesce(length(data), 0) + coalesce(length(error), 0) FROM snapshots
             WHERE started_at < ? AND id IS NOT (SELECT last_good FROM sources WHERE sources.id = source)
             ORDER BY started_at",
        )?;
        let mut found = oldest.query([cutoff.as_microsecond()])?;
        while doomed.len() < rows as usize
            && freed < bytes
            && let Some(row) = found.next()?
        {
            doomed.push(row.get(0)?);
            // A row can leave as much of its pages empty as it fills. Guessing low would delete too many.
            freed += 2 * (ROW_BYTES + row.get::<_, u64>(1)?);
        }
        drop(found);
        let mut delete = db.prepare_cached("DELETE FROM snapshots WHERE id = ?")?;
        doomed
            .iter()
            .try_for_each(|id| delete.execute([id]).map(drop))?;
        Ok(!doomed.is_empty())
    })
}

/// Gives free pages back to the disk, unless they are few enough to be reused soon.
fn shrink(db: &mut Connection, limit: u64) -> rusqlite::Result<()> {
    let space = Space::of(db)?;
    if space.free == 0 || (space.file <= limit && space.free <= space.file / 4) {
        return Ok(());
    }
    while 0 < Space::of(db)?.free {
        in_a_step_that_fits(db, |db, pages| {
            db.pragma(None, "incremental_vacuum", pages, |_| Ok(()))
        })?;
    }
    db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")
}

/// Commits `work` on [`STEP`] things, or on fewer and fewer while that fails.
fn in_a_step_that_fits<T>(
    db: &mut Connection,
    work: impl Fn(&Connection, u32) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let mut step = STEP;
    loop {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        match work(&transaction, step).and_then(move |done| transaction.commit().map(|()| done)) {
            Err(_) if 1 < step => step /= 4,
            outcome => return outcome,
        }
        // Lets the log be written again from its start.
        _ = db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
    }
}

/// In bytes.
struct Space {
    file: u64,
    free: u64,
}

impl Space {
    fn of(db: &Connection) -> rusqlite::Result<Self> {
        let ask = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, u64>(0));
        let page = ask("page_size")?;
        Ok(Self {
            file: ask("page_count")? * page,
            free: ask("freelist_count")? * page,
        })
    }

    fn used(&self) -> u64 {
        self.file.saturating_sub(self.free)
    }
}

/// The date by which age is judged. It follows a step forward only once that has lasted, so that a
/// clock which is briefly years ahead does not empty the database.
struct Calendar {
    trusted: Reading,
    candidate: Reading,
}

#[derive(Clone, Copy)]
struct Reading {
    wall: Timestamp,
    taken: Instant,
}

impl Calendar {
    const PROBATION: Duration = Duration::from_secs(3600);

    fn new(first: Reading) -> Self {
        Self {
            trusted: first,
            candidate: first,
        }
    }

    fn date(&mut self, now: Reading) -> Timestamp {
        if Self::PROBATION <= now.taken - self.candidate.taken {
            self.trusted = std::mem::replace(&mut self.candidate, now);
        }
        timestamp::add(self.trusted.wall, now.taken - self.trusted.taken).min(now.wall)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_forward_counts_only_once_it_has_lasted() {
        let (start, hour) = (Instant::now(), Duration::from_secs(3600));
        let at = |hours: u32| Timestamp::UNIX_EPOCH + hour * hours;
        let reading = |elapsed: u32, wall| Reading {
            wall: at(wall),
            taken: start + hour * elapsed,
        };
        let dates = |walls: [u32; 3]| {
            let mut calendar = Calendar::new(reading(0, 0));
            [1, 2, 3].map(|elapsed| calendar.date(reading(elapsed, walls[elapsed as usize - 1])))
        };
        assert_eq!(dates([9001, 2, 3]), [1, 2, 3].map(at));
        assert_eq!(dates([9001, 9002, 9003]), [1, 9002, 9003].map(at));
    }
}
