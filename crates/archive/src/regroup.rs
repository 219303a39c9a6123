//! Storing a group's snapshots anew, so that what its pruned ones left in it goes too.

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

use crate::error::Cause;
use crate::pack::Packer;
use crate::{room, unpack};

/// Says whether it worked. If not, the group stays as it was.
pub(crate) fn regroup(db: &Connection, keyframe: i64) -> bool {
    let warn = |cause: &_| tracing::warn!("pruned data stays in the file for now: {cause}");
    store_anew(db, keyframe).inspect_err(warn).is_ok()
}

fn store_anew(db: &Connection, keyframe: i64) -> Result<(), Cause> {
    let group = db.query_one(
        "SELECT source, users, bytes + spent, nullif(next_keyframe, ?1)
         FROM keyframes JOIN sources ON sources.id = source WHERE keyframes.id = ?1",
        [keyframe],
        |row| <(i64, i64, u64, Option<i64>)>::try_from(row),
    );
    let Some((source, users, bytes, open)) = group.optional()? else {
        return Ok(());
    };
    let room = room::left(db, bytes, room::RESERVE / 4)?.ok_or(Cause::Full)?;
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    let ids: Vec<i64> = db
        .prepare("SELECT id FROM snapshots WHERE source = ? AND keyframe = ? ORDER BY id LIMIT ?")?
        .query_map([source, keyframe, users], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let mut send_to = db.prepare("UPDATE sources SET next_keyframe = ? WHERE id = ?")?;
    send_to.execute([None, Some(source)])?;
    let mut packer = Packer::new(db, room)?;
    for id in ids {
        match unpack::one(db, usize::MAX, "?1", Some(id)) {
            Ok(Some(entry)) => {
                (db.prepare_cached("DELETE FROM snapshots WHERE id = ?")?).execute([id])?;
                packer.insert(entry)?;
            }
            // SQLite has rolled it all back, as it does when the disk fails.
            Err(cause) if db.is_autocommit() => return Err(cause),
            // A damaged one stays, for an export to name.
            Ok(None) | Err(_) => {}
        }
    }
    if open.is_some() {
        send_to.execute([open, Some(source)])?;
    }
    db.execute(
        "UPDATE keyframes SET pruned = NULL WHERE id = ?",
        [keyframe],
    )?;
    Ok(transaction.commit()?)
}
