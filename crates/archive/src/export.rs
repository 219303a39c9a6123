//! Streaming snapshots out: all that can be read, and an error for all that cannot.

use std::collections::VecDeque;

use jiff::Timestamp;

use crate::error::{Cause, Error};
use crate::file::{Condition, JOIN};
use crate::read::Reader;
use crate::snapshot::Entry;
use crate::unpack::Unpacker;

/// Which snapshots to export.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// If there are none, every source's.
    pub sources: Vec<String>,
    /// Those that started at or after this.
    pub since: Option<Timestamp>,
    /// Those that started at or before this.
    pub until: Option<Timestamp>,
}

/// The snapshots that existed when it began, oldest first, in constant memory.
///
/// It goes on after an error, which names what is damaged or was pruned meanwhile. So an export
/// with no error is complete.
pub struct Export {
    reader: Reader,
    /// The SQL condition for the chosen sources' snapshots that come after `?1, ?2`.
    wanted: String,
    /// The start and id of the last snapshot that was read by time.
    after: (i64, i64),
    /// The highest id when it began.
    newest: i64,
    stage: Stage,
    page: VecDeque<Result<Entry, Cause>>,
    unpacker: Unpacker,
}

#[derive(Clone, Copy)]
enum Stage {
    /// Along this index, with this many snapshots to come.
    ByTime {
        index: &'static str,
        left: u64,
    },
    /// The file is damaged, so the rest is sought id by id, after this one.
    Salvage(i64),
    Done,
}

/// A page is one transaction, and ends once it holds this much.
const PAGE_BYTES: usize = 128 << 10;

impl Reader {
    /// Begins an export.
    ///
    /// # Errors
    /// When nothing at all can be read.
    pub fn export(self, filter: &Filter) -> Result<Export, Error> {
        let path = self.path.clone();
        Export::begin(self, filter).map_err(|cause| Error::at(&path, cause))
    }
}

impl Export {
    fn begin(reader: Reader, filter: &Filter) -> Result<Self, Cause> {
        let mut ids = Vec::new();
        for source in &filter.sources {
            ids.extend(reader.source_id(source)?.map(|id| id.to_string()));
        }
        let after = (filter.since.unwrap_or(Timestamp::MIN).as_microsecond(), 0);
        let mut wanted = "?1 <= started_at AND (?1, ?2) < (started_at, snapshots.id)".to_owned();
        if !filter.sources.is_empty() {
            wanted += &format!(" AND source IN ({})", ids.join(","));
        }
        if let Some(until) = filter.until {
            wanted += &format!(" AND started_at <= {}", until.as_microsecond());
        }
        // Only these two orders come straight from an index; any other would sort for each page.
        let index = if ids.len() == 1 {
            "by_source"
        } else {
            "by_time"
        };

        let moment = reader.db.unchecked_transaction()?;
        let newest = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'snapshots'";
        let newest = moment.query_one(newest, [], |row| row.get(0))?;
        let count = if filter.sources.is_empty() && filter.since.or(filter.until).is_none() {
            // The table itself, so that rows which a damaged index has lost are missed.
            moment.query_one("SELECT count(id) FROM snapshots NOT INDEXED", [], |row| {
                row.get(0)
            })
        } else {
            let count = format!("SELECT count(*) FROM snapshots INDEXED BY {index} WHERE {wanted}");
            moment.query_one(&count, after, |row| row.get(0))
        };
        drop(moment);
        let (stage, damage) = match (count, reader.condition) {
            (_, Condition::Truncated) => (Stage::Salvage(0), Some(Cause::Damaged)),
            (Err(error), _) => (Stage::Salvage(0), Some(error.into())),
            (Ok(left), _) => (Stage::ByTime { index, left }, None),
        };
        Ok(Self {
            unpacker: Unpacker::new(&reader.db, reader.largest, true),
            reader,
            wanted,
            after,
            newest,
            stage,
            page: damage.into_iter().map(Err).collect(),
        })
    }

    fn read_by_time(&mut self, index: &'static str, mut left: u64) -> Result<Stage, Cause> {
        let mut query = self.reader.db.prepare_cached(&format!(
            "SELECT {} FROM snapshots INDEXED BY {index} {JOIN}
             WHERE {} AND +snapshots.id <= {} ORDER BY started_at, snapshots.id",
            self.unpacker.columns, self.wanted, self.newest
        ))?;
        let (mut rows, mut bytes) = (query.query(self.after)?, 0);
        while bytes < PAGE_BYTES {
            let Some(row) = rows.next()? else {
                self.page
                    .extend((left != 0).then_some(Err(Cause::Missing(left))));
                return Ok(Stage::Done);
            };
            let key = (row.get(4)?, row.get(0)?);
            if key <= self.after {
                // An index that is out of order could lead round in circles.
                return Err(Cause::Damaged);
            }
            let entry = self.unpacker.unpack(&self.reader.db, row);
            bytes += size_of::<Entry>() + entry.as_ref().map_or(0, text_bytes);
            self.page.push_back(entry);
            (self.after, left) = (key, left.saturating_sub(1));
        }
        Ok(Stage::ByTime { index, left })
    }

    /// Reads the first snapshot after the id `after` that can be found, and names those before it
    /// that cannot.
    fn salvage(&mut self, after: i64) -> Result<Stage, Cause> {
        let mut query = self.reader.db.prepare_cached(&format!(
            "SELECT {}, {} FROM snapshots NOT INDEXED {JOIN}
             WHERE ?3 <= snapshots.id ORDER BY snapshots.id LIMIT 1",
            self.unpacker.columns, self.wanted
        ))?;
        let mut seek = |from: i64| {
            let mut rows = query.query((self.after.0, self.after.1, from)).ok()?;
            let Some(row) = rows.next().ok()? else {
                return Some((Stage::Done, None));
            };
            let id = row.get(0).ok().filter(|id| from <= *id)?;
            let wanted = id <= self.newest && row.get(Unpacker::WIDTH) != Ok(false);
            let entry = wanted.then(|| self.unpacker.unpack(&self.reader.db, row));
            Some((Stage::Salvage(id), entry))
        };
        let mut lost = after;
        let (stage, entry) = loop {
            if self.newest <= lost {
                break (Stage::Done, None);
            }
            // `newest` may be damaged too, so a long search takes longer and longer strides.
            let stride = (1 + (lost - after) / 4096).min(self.newest - lost);
            match seek(lost + stride) {
                None => lost += stride,
                Some(found) if stride == 1 => break found,
                Some(_) => break (Stage::Salvage(lost), None),
            }
        };
        if after < lost {
            self.page.push_back(Err(Cause::Stretch(after + 1, lost)));
        }
        self.page.extend(entry);
        Ok(stage)
    }
}

impl Iterator for Export {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.page.is_empty() {
            let (read, on_error) = match self.stage {
                Stage::ByTime { index, left } => {
                    (self.read_by_time(index, left), Stage::Salvage(0))
                }
                Stage::Salvage(after) => (self.salvage(after), Stage::Done),
                Stage::Done => return None,
            };
            self.stage = read.unwrap_or_else(|cause| {
                self.page.push_back(Err(cause));
                on_error
            });
        }
        let next = self.page.pop_front()?;
        Some(next.map_err(|cause| Error::at(&self.reader.path, cause)))
    }
}

fn text_bytes(Entry { snapshot, data }: &Entry) -> usize {
    [data, &snapshot.error]
        .into_iter()
        .flatten()
        .map(String::len)
        .sum()
}
