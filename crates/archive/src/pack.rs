//! Putting a snapshot into its row: against its source's keyframe, or a new one.
//!
//! Keyframes are read back from the file each time, so an idle source takes no memory.

use std::io;

use rusqlite::{Connection, OptionalExtension, params};
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, DCtx};

use crate::error::Cause;
use crate::file;
use crate::keyframe::{self, GROUP, Keyframe, PIECE};
use crate::snapshot::{Entry, Status};

/// A group ends once it takes this many times its keyframe's space, since pruning frees it as one.
const GROWTH: u64 = 8;
/// A shorter text is compressed alone: a keyframe's rows would cost more than they save.
const SHORTEST: usize = 512;

/// Inserts snapshots, in the caller's transaction.
pub(crate) struct Packer<'a> {
    db: &'a Connection,
    compressor: Compressor<'static>,
    /// How many more bytes the disk can take.
    room: u64,
}

impl<'a> Packer<'a> {
    pub(crate) fn new(db: &'a Connection, room: u64) -> io::Result<Self> {
        let mut compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self {
            db,
            compressor,
            room,
        })
    }

    /// Its source must have a row. It gets the next id, if it has none.
    pub(crate) fn insert(&mut self, Entry { snapshot, data }: Entry) -> Result<i64, Cause> {
        let size = data.as_ref().map_or(0, String::len);
        // The text is freed here, before SQLite makes its copies.
        let packed = data.map(|text| self.pack(&snapshot.source, text.as_bytes()));
        let (keyframe, frames) = packed.transpose()?.unzip();
        self.spend(frames.as_ref().map_or(0, Vec::len))?;
        self.db
            .prepare_cached(
                "INSERT INTO snapshots (id, source, trigger, slot, started_at, duration_ms, status, error, warning, size, data, checksum, keyframe, attempt)
                 VALUES (?, (SELECT id FROM sources WHERE name = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?
            .execute(params![
                snapshot.id,
                snapshot.source,
                snapshot.trigger.name(),
                snapshot.slot.map(|slot| slot.as_microsecond()),
                snapshot.started_at.as_microsecond(),
                snapshot.duration_ms,
                snapshot.status.name(),
                snapshot.error,
                snapshot.warning,
                size,
                frames,
                file::checksum(&snapshot),
                keyframe.flatten(),
                snapshot.attempt,
            ])?;
        let id = self.db.last_insert_rowid();
        if snapshot.status == Status::Ok {
            (self.db)
                .prepare_cached("UPDATE sources SET last_good = ?1 WHERE name = ?2 AND coalesce(last_good < ?1, 1)")?
                .execute((id, &snapshot.source))?;
        }
        Ok(id)
    }

    /// The `keyframe` and `data` columns of a snapshot.
    fn pack(&mut self, source: &str, text: &[u8]) -> Result<(Option<i64>, Vec<u8>), Cause> {
        if text.len() < SHORTEST {
            return Ok((None, self.compress(text, &[], Effort::Usual)?));
        }
        match self.join_group(source, text) {
            Ok(Some((keyframe, frames))) => return Ok((Some(keyframe), frames)),
            Err(Cause::Full) => return Err(Cause::Full),
            // SQLite has rolled it all back, as it does when the disk fails.
            Err(cause) if self.db.is_autocommit() => return Err(cause),
            // A damaged keyframe only ends its group.
            Ok(None) | Err(_) => {}
        }
        let id = self.add_keyframe(source, text)?;
        let frames = match text.len() {
            ..=PIECE => self.add_step(id, 0, text, u64::MAX)?,
            _ => self.against(id, text, u64::MAX)?,
        };
        Ok((Some(id), frames.unwrap_or_default()))
    }

    /// `None` if a new keyframe would be cheaper.
    fn join_group(&mut self, source: &str, text: &[u8]) -> Result<Option<(i64, Vec<u8>)>, Cause> {
        let mut open = self.db.prepare_cached(
            "SELECT keyframes.id, bytes, members, spent FROM sources
             JOIN keyframes ON keyframes.id = next_keyframe WHERE name = ? AND members < ?",
        )?;
        let open = open.query_one((source, GROUP), |row| row.try_into());
        let Some((id, bytes, members, spent)) = open.optional()? else {
            return Ok(None);
        };
        let frames = if text.len() <= PIECE {
            let mut length =
                (self.db).prepare_cached("SELECT length(frame) FROM pieces WHERE id = ?")?;
            let alone: u64 = length.query_one([keyframe::piece_id(id, 0)], |row| row.get(0))?;
            // Pruning gets a group's space back only by storing its last snapshot anew.
            self.room = self.room.checked_sub(alone).ok_or(Cause::Full)?;
            let most = (alone * GROWTH).saturating_sub(bytes).min(alone / 2);
            let link = self.add_step(id, members, text, most);
            self.room += alone;
            link?
        } else {
            self.against(id, text, worth_joining(bytes, members.into(), spent))?
        };
        Ok(frames.map(|frames| (id, frames)))
    }

    /// Stores `text` as a step of keyframe `id` and gives its link, unless that takes more than `most` bytes.
    fn add_step(
        &mut self,
        id: i64,
        number: u8,
        text: &[u8],
        most: u64,
    ) -> Result<Option<Vec<u8>>, Cause> {
        let mut keyframe = Keyframe::new(id);
        let (_, prefix) = keyframe.step(self.db, number, &mut DCtx::create())?;
        let frame = self.compress(text, prefix, Effort::Thorough)?;
        if most < frame.len() as u64 {
            return Ok(None);
        }
        self.add_piece(id, keyframe::step_id(id, number), &frame)?;
        Ok(Some(keyframe::link(number, &frame).into()))
    }

    /// `text` against keyframe `id`, unless that takes more than `most` bytes.
    fn against(&mut self, id: i64, text: &[u8], most: u64) -> Result<Option<Vec<u8>>, Cause> {
        let (mut keyframe, mut context, mut frames) = (Keyframe::new(id), DCtx::create(), vec![]);
        for (number, piece) in text.chunks(PIECE).enumerate() {
            keyframe.let_go(number);
            let prefix = keyframe.prefix(self.db, number, &mut context)?;
            frames.extend(self.compress(piece, prefix, Effort::Far)?);
            if most < frames.len() as u64 {
                return Ok(None);
            }
        }
        Ok(Some(frames))
    }

    /// Begins the group that `source`'s next snapshots join, and gives its id.
    fn add_keyframe(&mut self, source: &str, text: &[u8]) -> Result<i64, Cause> {
        let db = self.db;
        let add = "INSERT INTO keyframes (source, bytes) SELECT id, 0 FROM sources WHERE name = ?";
        let id = db.prepare_cached(add)?.insert([source])?;
        for (number, piece) in text.chunks(PIECE).enumerate() {
            let frame = self.compress(piece, &[], Effort::Usual)?;
            self.add_piece(id, keyframe::piece_id(id, number), &frame)?;
        }
        (db.prepare_cached("UPDATE sources SET next_keyframe = ? WHERE name = ?")?)
            .execute((id, source))?;
        Ok(id)
    }

    fn add_piece(&mut self, keyframe: i64, id: i64, frame: &[u8]) -> Result<(), Cause> {
        self.spend(frame.len())?;
        let db = self.db;
        (db.prepare_cached("INSERT INTO pieces VALUES (?, ?)")?).execute((id, frame))?;
        (db.prepare_cached("UPDATE keyframes SET bytes = bytes + ? WHERE id = ?")?)
            .execute((frame.len(), keyframe))?;
        Ok(())
    }

    fn compress(&mut self, text: &[u8], prefix: &[u8], effort: Effort) -> io::Result<Vec<u8>> {
        let (level, is_far) = match effort {
            Effort::Usual => (zstd::DEFAULT_COMPRESSION_LEVEL, false),
            Effort::Far => (zstd::DEFAULT_COMPRESSION_LEVEL, true),
            Effort::Thorough => (8, false),
        };
        (self.compressor).set_parameter(CParameter::CompressionLevel(level))?;
        (self.compressor).set_parameter(CParameter::EnableLongDistanceMatching(is_far))?;
        self.compressor.compress_with_prefix(text, prefix)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Cause> {
        self.room = self.room.checked_sub(bytes as u64).ok_or(Cause::Full)?;
        Ok(())
    }
}

/// How zstd searches.
#[derive(Clone, Copy)]
enum Effort {
    Usual,
    /// Also for long matches far back, which is where a large prefix has them.
    Far,
    /// For each few bytes saved, which count when few have changed. Too slow for a large text.
    Thorough,
}

/// The most bytes that a group's next member may take.
///
/// Snapshots drift from their keyframe. A group is cheapest if it ends when one costs more than its
/// average; half as much again allows for a busy moment.
fn worth_joining(keyframe: u64, members: u64, spent: u64) -> u64 {
    let average = keyframe.saturating_add(spent) / members.max(1);
    average.saturating_add(average / 2).min(keyframe / 2)
}
