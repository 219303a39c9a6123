//! Keyframes: the texts that a source's snapshots are compressed against.
//!
//! A keyframe and the snapshots that use it are a group. It lies in tables of its own, so any
//! snapshot can be pruned, and it goes with the last of them. No snapshot depends on another's row.
//!
//! Texts are cut into pieces of one zstd frame each. A snapshot's piece has for its prefix the same
//! stretch of the keyframe and a margin, so that writing never holds a whole keyframe.
//!
//! A text of one piece is quick to rebuild, so it is a step: its prefix is the step before, which
//! it is nearer to. Steps lie beside the keyframe, and the snapshot's row has only a [`Link`].

use std::io::{self, ErrorKind};
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension};
use zstd::zstd_safe::{self, DCtx};

use crate::error::Cause;

pub(crate) const PIECE: usize = 512 << 10;
/// How far text can move, and still be found in the keyframe.
const MARGIN: usize = 256 << 10;
/// A piece's id is its keyframe's times this, plus its number.
const PIECES: i64 = 4096;
/// The most snapshots in a group, and so the most that damage can cost.
pub(crate) const GROUP: u8 = 128;
/// Each run of this many steps starts again from the keyframe, which bounds the work of reading one.
const RUN: u8 = 16;

/// A step's number, and the checksum of its text, so that no other can pass for it.
pub(crate) type Link = [u8; 5];

/// A keyframe's `bytes` are its pieces' and steps'. `members` have joined the group, taking `spent`
/// more bytes, and `users` are left. The earliest that has gone started at `pruned`.
pub(crate) fn schema() -> String {
    format!(
        "ALTER TABLE snapshots ADD COLUMN keyframe INTEGER;
         ALTER TABLE sources ADD COLUMN next_keyframe INTEGER;
         CREATE TABLE keyframes (
             id INTEGER PRIMARY KEY AUTOINCREMENT,
             source INTEGER NOT NULL,
             pruned INTEGER,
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
             UPDATE keyframes SET users = users - 1, pruned = min(coalesce(pruned, old.started_at), old.started_at)
             WHERE id = old.keyframe;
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
    /// The step that was last rebuilt, and its text.
    step: Option<(Link, Vec<u8>)>,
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

    /// The text of the last step up to `number` in its run, and its link. With none, the keyframe's.
    pub(crate) fn step(
        &mut self,
        db: &Connection,
        number: u8,
        context: &mut DCtx,
    ) -> Result<(Option<Link>, &[u8]), Cause> {
        let first = number - number % RUN;
        let mut last = (self.step.take()).filter(|(link, _)| (first..=number).contains(&link[0]));
        let from = last
            .as_ref()
            .map_or(first.into(), |(link, _)| i64::from(link[0]) + 1);
        let mut query = db.prepare_cached(
            "SELECT id - ?1, frame FROM pieces WHERE id BETWEEN ?1 + ?2 AND ?1 + ?3 ORDER BY id",
        )?;
        let mut rows = query.query((step_id(self.id, 0), from, number))?;
        while let Some(row) = rows.next()? {
            let frame = row.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?;
            let prefix = match &last {
                Some((_, text)) => text,
                None => self.prefix(db, 0, context)?,
            };
            let mut text = Vec::new();
            decompress(context, frame, prefix, &mut text)?;
            last = Some((link(row.get(0)?, frame), text));
        }
        let Some(last) = last else {
            return Ok((None, self.prefix(db, 0, context)?));
        };
        let (link, text) = self.step.insert(last);
        Ok((Some(*link), text))
    }

    /// Forgets what no piece from `number` on needs.
    pub(crate) fn let_go(&mut self, number: usize) {
        let unneeded = (reach(number).start - self.start).min(self.text.len());
        self.text.drain(..unneeded);
        self.start += unneeded;
    }

    pub(crate) fn bytes_held(&self) -> usize {
        self.text.capacity() + self.step.as_ref().map_or(0, |(_, text)| text.capacity())
    }
}

pub(crate) fn piece_id(keyframe: i64, number: usize) -> i64 {
    (keyframe.wrapping_mul(PIECES)).wrapping_add(number as i64)
}

pub(crate) fn step_id(keyframe: i64, number: u8) -> i64 {
    piece_id(
        keyframe,
        PIECES as usize - usize::from(GROUP) + usize::from(number),
    )
}

/// A frame ends with its text's checksum.
pub(crate) fn link(number: u8, frame: &[u8]) -> Link {
    let [a, b, c, d] = frame.last_chunk().copied().unwrap_or_default();
    [number, a, b, c, d]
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
    let (start, length) = (text.len(), length.ok_or(ErrorKind::InvalidData)?);
    text.resize(start + length as usize, 0);
    // No UTF-8 begins as a trained dictionary does, so zstd takes `prefix` as plain text.
    let written = context.decompress_using_dict(&mut text[start..], frame, prefix);
    written.map_err(|code| {
        text.truncate(start);
        failed(code)
    })
}

pub(crate) fn failed(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}

fn reach(number: usize) -> Range<usize> {
    (number * PIECE).saturating_sub(MARGIN)..(number + 1) * PIECE + MARGIN
}
