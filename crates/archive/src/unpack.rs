//! Getting a snapshot back out of its row, or an error: never other data than was stored.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use rusqlite::{Connection, Row};
use zstd::zstd_safe::{self, DCtx};

use crate::error::Cause;
use crate::file::{self, JOIN};
use crate::keyframe::{self, Keyframe, Link, failed};
use crate::snapshot::Entry;

/// For keyframes. Past it, a snapshot's is read again.
const CACHE_BYTES: usize = 32 << 20;

/// The snapshot whose id the SQL `id` gives, with `parameter` for `?1`.
pub(crate) fn one(
    db: &Connection,
    largest: usize,
    id: &str,
    parameter: Option<i64>,
) -> Result<Option<Entry>, Cause> {
    let mut unpacker = Unpacker::new(db, largest, false);
    let columns = &unpacker.columns;
    let query = format!("SELECT {columns} FROM snapshots {JOIN} WHERE snapshots.id = ({id})");
    let mut query = db.prepare_cached(&query)?;
    let mut rows = query.query([parameter])?;
    rows.next()?.map(|row| unpacker.unpack(db, row)).transpose()
}

/// Reads rows of its [`columns`](Self::columns), and keeps each source's latest keyframe.
pub(crate) struct Unpacker {
    pub columns: String,
    largest: usize,
    context: DCtx<'static>,
    keyframes: HashMap<String, Keyframe>,
    cached: usize,
    /// Whether more rows may follow. If not, a keyframe is let go as it is used.
    is_series: bool,
}

impl Unpacker {
    /// How many `columns` there are.
    pub(crate) const WIDTH: usize = 14;

    pub(crate) fn new(db: &Connection, largest: usize, is_series: bool) -> Self {
        let described = file::columns(db);
        let [checksum, keyframe] = ["checksum", "keyframe"].map(|it| file::if_present(db, it));
        Self {
            columns: format!("{described}, size, data, {checksum}, {keyframe}"),
            largest,
            context: DCtx::create(),
            keyframes: HashMap::new(),
            cached: 0,
            is_series,
        }
    }

    /// The query that gave `row` is still open, so pruning cannot take its keyframe away.
    pub(crate) fn unpack(&mut self, db: &Connection, row: &Row) -> Result<Entry, Cause> {
        let (id, snapshot) = (row.get(0)?, file::describe(row)?);
        let mut data = || {
            let stored: Option<u32> = row.get(12)?;
            if stored.is_some_and(|stored| stored != file::checksum(&snapshot)) {
                return Err(io::Error::other("it fails its checksum").into());
            }
            self.data(db, &snapshot.source, row)
        };
        let data = data().map_err(|cause| Cause::Snapshot(id, Box::new(cause)))?;
        Ok(Entry { snapshot, data })
    }

    fn data(&mut self, db: &Connection, source: &str, row: &Row) -> Result<Option<String>, Cause> {
        let size = row.get::<_, u32>(10)? as usize;
        if self.largest < size {
            return Err(Cause::TooLarge(self.largest));
        }
        let frames = row.get_ref(11)?.as_blob_or_null();
        let frames = match frames.map_err(rusqlite::Error::from)? {
            None if size == 0 => return Ok(None),
            frames => frames.filter(|it| !it.is_empty()).ok_or_else(invalid)?,
        };
        let mut text = Vec::new();
        text.try_reserve_exact(size).map_err(io::Error::from)?;
        match row.get(13)? {
            None => drop(self.context.decompress(&mut text, frames).map_err(failed)?),
            Some(id) => {
                let (source, mut keyframe) = self.take(source, id);
                self.pieces(db, frames, &mut keyframe, &mut text, size)?;
                self.keep(source, keyframe);
            }
        }
        let whole = String::from_utf8(text).ok().filter(|it| it.len() == size);
        Ok(Some(whole.ok_or_else(invalid)?))
    }

    fn pieces(
        &mut self,
        db: &Connection,
        mut frames: &[u8],
        keyframe: &mut Keyframe,
        text: &mut Vec<u8>,
        size: usize,
    ) -> Result<(), Cause> {
        // No frame is that short.
        if let Ok(link) = Link::try_from(frames) {
            let (found, step) = keyframe.step(db, link[0], &mut self.context)?;
            text.extend_from_slice(
                Some(step)
                    .filter(|_| found == Some(link))
                    .ok_or_else(invalid)?,
            );
            return Ok(());
        }
        for number in 0..size.div_ceil(keyframe::PIECE) {
            let length = zstd_safe::find_frame_compressed_size(frames).map_err(failed)?;
            let (frame, rest) = frames.split_at_checked(length).ok_or_else(invalid)?;
            if !self.is_series {
                keyframe.let_go(number);
            }
            let prefix = keyframe.prefix(db, number, &mut self.context)?;
            keyframe::decompress(&mut self.context, frame, prefix, text)?;
            frames = rest;
        }
        // No checksum covers `size`, and too small a one would cut the text short.
        Ok(frames.is_empty().then_some(()).ok_or_else(invalid)?)
    }

    fn take(&mut self, source: &str, id: i64) -> (String, Keyframe) {
        let Some((source, known)) = self.keyframes.remove_entry(source) else {
            return (source.to_owned(), Keyframe::new(id));
        };
        self.cached -= known.bytes_held();
        let keyframe = Some(known).filter(|known| known.id == id);
        (source, keyframe.unwrap_or_else(|| Keyframe::new(id)))
    }

    /// Sources come round in turn, so dropping the least recent would drop the next one needed.
    fn keep(&mut self, source: String, keyframe: Keyframe) {
        self.cached += keyframe.bytes_held();
        let mut any = self.keyframes.extract_if(|_, _| true);
        while CACHE_BYTES < self.cached
            && let Some((_, dropped)) = any.next()
        {
            self.cached -= dropped.bytes_held();
        }
        drop(any);
        self.keyframes.insert(source, keyframe);
    }
}

fn invalid() -> io::Error {
    ErrorKind::InvalidData.into()
}
