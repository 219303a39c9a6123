//! Keyframes: the texts that a source's snapshots are compressed against.
//!
//! A keyframe and the snapshots that use it are a group. It lies in tables of its own, so any
//! snapshot can be pruned, and it goes with the last of them. No snapshot depends on another.
//!
//! Texts are cut into pieces of one zstd frame each. A snapshot's piece has for its prefix the same
//! stretch of the keyframe and a margin, so that writing never holds a whole keyframe.

use std::io;
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension};
use zstd::zstd_safe::{self, DCtx};

use crate::error::Cause;

pub(crate) const PIECE: usize = 512 << 10;
/// How far text can move, and still be found in the keyframe.
const MARGIN: usize = 256 << 10;
/// A piece's id is its keyframe's times this, plus its number.
const PIECES: i64 = 4096;

/// A keyframe has the id of its group's first snapshot. `bytes` are its pieces'.
/// `members` have joined the group, taking `spent` more bytes, and `users` are left.
pub(crate) fn schema() -> String {
    format!(
        "ALTER TABLE snapshots ADD COLUMN keyframe INTEGER;
         ALTER TABLE sources ADD COLUMN next_keyframe INTEGER;
         CREATE TABLE keyframes (
             id INTEGER PRIMARY KEY,
             bytes INTEGER NOT NULL,
             members INTEGER NOT NULL DEFAULT 0,
             spent INTEGER NOT NULL DEFAULT 0,
             users INTEGER NOT NULL DEFAULT 0
         );
         CREATE TABLE pieces (id INTEGER PRIMARY KEY, frame BLOB NOT NULL);
         CREATE TRIGGER joining AFTER INSERT ON snapshots WHEN new.keyframe NOT NULL BEGIN
             UPDATE keyframes SET members = members + 1, spent = spent + length(new.data), users = users + 1
             WHERE id = new.keyframe;
         END;
         CREATE TRIGGER leaving AFTER DELETE ON snapshots WHEN old.keyframe NOT NULL BEGIN
             UPDATE keyframes SET users = users - 1 WHERE id = old.keyframe;
             DELETE FROM keyframes WHERE id = old.keyframe AND users = 0;
         END;
         CREATE TRIGGER unused AFTER DELETE ON keyframes BEGIN
             DELETE FROM pieces WHERE old.id * {PIECES} <= id AND id < (old.id + 1) * {PIECES};
         END;"
    )
}

/// Part of a keyframe's text: the pieces that have been read and not let go.
#[derive(Default)]
pub(crate) struct Keyframe {
    pub id: i64,
    text: Vec<u8>,
    /// Where `text` begins.
    start: usize,
    /// The number of the next piece, unless there is none.
    next: Option<usize>,
}

impl Keyframe {
    pub(crate) fn new(id: i64) -> Self {
        Self {
            id,
            next: Some(0),
            ..Self::default()
        }
    }

    /// The prefix for a snapshot's piece `number`. What was [let go](Self::let_go) is not read again.
    pub(crate) fn prefix(
        &mut self,
        db: &Connection,
        number: usize,
        context: &mut DCtx,
    ) -> Result<&[u8], Cause> {
        let wanted = reach(number);
        while let Some(next) = self.next.filter(|next| next * PIECE < wanted.end) {
            let read = |row: &rusqlite::Row| {
                let frame = row.get_ref(0)?.as_blob()?;
                Ok(decompress(context, frame, &[], &mut self.text))
            };
            let mut query = db.prepare_cached("SELECT frame FROM pieces WHERE id = ?")?;
            let length = query
                .query_one([piece_id(self.id, next)], read)
                .optional()?;
            self.next = (length.transpose()? == Some(PIECE)).then_some(next + 1);
        }
        let place = |at: usize| at.saturating_sub(self.start).min(self.text.len());
        Ok(&self.text[place(wanted.start)..place(wanted.end)])
    }

    /// Forgets what no piece from `number` on needs.
    pub(crate) fn let_go(&mut self, number: usize) {
        let unneeded = (reach(number).start - self.start).min(self.text.len());
        self.text.drain(..unneeded);
        self.start += unneeded;
    }

    pub(crate) fn bytes_held(&self) -> usize {
        self.text.capacity()
    }
}

pub(crate) fn piece_id(keyframe: i64, number: usize) -> i64 {
    (keyframe.wrapping_mul(PIECES)).wrapping_add(number as i64)
}

/// Appends the piece in `frame` to `text`, and gives its length.
pub(crate) fn decompress(
    context: &mut DCtx,
    frame: &[u8],
    prefix: &[u8],
    text: &mut Vec<u8>,
) -> io::Result<usize> {
    let length = zstd_safe::get_frame_content_size(frame).ok().flatten();
    let length = length.filter(|length| *length <= PIECE as u64);
    let (start, length) = (text.len(), length.ok_or(io::ErrorKind::InvalidData)?);
    text.resize(start + length as usize, 0);
    // No UTF-8 begins as a trained dictionary does, so zstd takes `prefix` as plain text.
    let written = context.decompress_using_dict(&mut text[start..], frame, prefix);
    written.map_err(|code| {
        text.truncate(start);
        io::Error::other(zstd_safe::get_error_name(code))
    })
}

fn reach(number: usize) -> Range<usize> {
    (number * PIECE).saturating_sub(MARGIN)..(number + 1) * PIECE + MARGIN
}
