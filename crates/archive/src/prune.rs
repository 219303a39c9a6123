//! Retention: choosing the snapshots that are too old or too many, and removing them.

use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use timewindow::timestamp;

use crate::history;
use crate::pause::Pause;
use crate::regroup::regroup;

/// What is kept. Each source's last good snapshot always is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Older snapshots go. The longest recent pause between snapshots does not count towards age,
    /// since it may be a clock that jumped.
    pub age: Duration,
    /// How many of each source's last good snapshots outlast `age`.
    pub good: u32,
    /// The file's size. The source that takes most of it gives up its earliest snapshots first.
    pub bytes: u64,
}

pub(crate) struct Pruner {
    pub retention: Retention,
    /// When age was last judged.
    aged_at: Option<Timestamp>,
    /// The use of space that calls for pruning: the limit, unless last good snapshots exceed that.
    ceiling: u64,
    /// Size has taken snapshots that age would have kept, and the log has said so.
    warned: bool,
    /// Groups that have held pruned data for too long.
    stale: Vec<i64>,
}

impl Pruner {
    pub(crate) fn new(retention: Retention) -> Self {
        Self {
            retention,
            aged_at: None,
            ceiling: retention.bytes,
            warned: false,
            stale: Vec::new(),
        }
    }

    pub(crate) fn prune(&mut self, db: &mut Connection, now: Timestamp) -> rusqlite::Result<()> {
        let Retention { age, good, bytes } = self.retention;
        // Removing in batches, by age and by size, spares most writes a second sync.
        let (lag, slack) = (age / 1000, bytes / 32 + 1);
        if (self.aged_at).is_none_or(|then| lag <= now.duration_since(then).unsigned_abs()) {
            let pause = Pause::longest(db, now, age)?.map_or(Duration::ZERO, Pause::length);
            let cutoff = timestamp::sub(now, age.saturating_add(pause));
            let expired = older_than(db, cutoff, good)?;
            remove(db, &expired)?;
            history::prune_gaps(db, cutoff)?;
            // Most groups go whole before that, at no cost.
            let overdue = timestamp::sub(cutoff, age / 16).as_microsecond();
            self.stale = thinned(db, &format!("pruned < {overdue}"))?;
            self.aged_at = Some(now);
        }

        while let used = Space::of(db)?.used()
            && self.ceiling < used
        {
            let surplus = of_largest_users(db, used - bytes + slack, bytes)?;
            remove(db, &surplus)?;
            let mut is_stuck = surplus.is_empty();
            if bytes < Space::of(db)?.used() {
                // Waiting for half of a group keeps the work within that of storing it.
                for keyframe in thinned(db, "2 * users <= members")? {
                    if Space::of(db)?.used() + slack / 2 <= bytes || !regroup(db, keyframe) {
                        break;
                    }
                    is_stuck = false;
                }
            }
            self.ceiling = if is_stuck { used + slack } else { bytes };
            if !std::mem::replace(&mut self.warned, true) {
                tracing::warn!(
                    "the snapshots have reached their size limit, so the largest source's oldest go early"
                );
            }
        }
        shrink(db, self.ceiling)
    }

    /// Whether [`tidy`](Self::tidy) has work to do.
    pub(crate) fn is_untidy(&self) -> bool {
        !self.stale.is_empty()
    }

    /// Clears one group of pruned data. That is slow enough to be left until no snapshot waits.
    pub(crate) fn tidy(&mut self, db: &mut Connection) {
        match self.stale.pop() {
            Some(keyframe) if regroup(db, keyframe) => _ = shrink(db, self.ceiling),
            // The rest would fail too. They are found again when age is next judged.
            _ => self.stale.clear(),
        }
    }
}

/// The rows or pages of one transaction. It needs log space, which a full disk lacks.
const STEP: u32 = 1024;
/// About what a row and its index entries take, with its share of its keyframe.
const ROW_BYTES: &str = "96 + coalesce(length(data), 0) + coalesce(length(error), 0)
    + coalesce((SELECT bytes / users FROM keyframes WHERE keyframes.id = keyframe), 0)";

/// The snapshots that started before `cutoff`, but for each source's last `good` ones.
fn older_than(db: &Connection, cutoff: Timestamp, good: u32) -> rusqlite::Result<Vec<i64>> {
    // With `CASE`, the index alone answers for most rows.
    let mut of_source = db.prepare_cached(
        "SELECT id FROM snapshots INDEXED BY by_source
         WHERE source = ?1 AND started_at < ?2 AND CASE WHEN id < (
             SELECT id FROM snapshots WHERE source = ?1 AND status = 'ok' ORDER BY id DESC LIMIT 1 OFFSET ?3
         ) THEN true ELSE status != 'ok' END",
    )?;
    let mut ids = Vec::new();
    for source in (db.prepare_cached("SELECT id FROM sources")?).query_map([], |row| row.get(0))? {
        let values: [i64; 3] = [
            source?,
            cutoff.as_microsecond(),
            good.saturating_sub(1).into(),
        ];
        for id in of_source.query_map(values, |row| row.get(0))? {
            ids.push(id?);
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

/// The groups that have lost a snapshot, and meet `condition`.
fn thinned(db: &Connection, condition: &str) -> rusqlite::Result<Vec<i64>> {
    let query = format!("SELECT id FROM keyframes WHERE pruned NOT NULL AND {condition}");
    (db.prepare(&query)?.query_map([], |row| row.get(0))?).collect()
}

/// Snapshots worth about `excess` bytes, each the earliest of the source that then takes most.
fn of_largest_users(db: &Connection, excess: u64, limit: u64) -> rusqlite::Result<Vec<i64>> {
    let db = db.unchecked_transaction()?;
    // With `GROUP BY`, SQLite would pass over the table once for each source.
    let mut used = BTreeMap::<i64, u64>::new();
    let mut rows = db.prepare(&format!("SELECT source, {ROW_BYTES} FROM snapshots"))?;
    for row in rows.query_map([], |row| <(i64, u64)>::try_from(row))? {
        let (source, bytes) = row?;
        *used.entry(source).or_default() += bytes;
    }
    // Each source's bytes, its id, and the last of its snapshots that was chosen.
    let mut users = BinaryHeap::from_iter(used.into_iter().map(|(source, used)| (used, source, 0)));
    let share = limit / users.len().max(1) as u64;
    let mut earliest = db.prepare(&format!(
        "SELECT id, {ROW_BYTES} FROM snapshots
         WHERE source = ?1 AND ?2 < id AND id IS NOT (SELECT last_good FROM sources WHERE id = ?1)
         ORDER BY id LIMIT 1"
    ))?;
    let (mut ids, mut freed) = (Vec::new(), 0);
    while freed < excess
        && let Some((used, source, after)) = users.pop()
    {
        let found = earliest.query_one([source, after], |row| <(i64, u64)>::try_from(row));
        match found.optional()? {
            Some((id, bytes)) => {
                ids.push(id);
                users.push((used.saturating_sub(bytes), source, id));
                // A row can leave as much of its pages empty as it fills. Guessing low would remove too many.
                freed += 2 * bytes;
            }
            // The others do not pay for a last good snapshot that is over its share.
            None if share < used => freed += used,
            None => {}
        }
    }
    Ok(ids)
}

fn remove(db: &mut Connection, mut ids: &[i64]) -> rusqlite::Result<()> {
    while !ids.is_empty() {
        ids = in_a_step_that_fits(db, |db, rows| {
            let (step, rest) = ids.split_at(ids.len().min(rows as usize));
            let mut delete = db.prepare_cached("DELETE FROM snapshots WHERE id = ?")?;
            step.iter()
                .try_for_each(|id| delete.execute([id]).map(drop))?;
            Ok(rest)
        })?;
    }
    Ok(())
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
