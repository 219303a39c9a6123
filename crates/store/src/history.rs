//! What happened to each job, and how to ask for it.

use std::cmp::Reverse;

use jiff::Timestamp;

/// One row of history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Whose it is.
    pub job: String,
    /// Rises within a job. An entry with an id that is already stored takes that one's place.
    pub id: u64,
    /// The time that queries and the age limit go by.
    pub at: Timestamp,
    /// Failures outlast successes when room runs out.
    pub failed: bool,
    /// The rest, which the store does not read.
    pub json: String,
    /// What it printed. Only [`Store::output`](crate::Store::output) returns it.
    pub output: Option<String>,
}

/// Which entries to return.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Only these jobs'; all if it is empty.
    pub jobs: Vec<String>,
    /// Only those at or after this.
    pub since: Option<Timestamp>,
    /// Only those at or before this.
    pub until: Option<Timestamp>,
    /// Only failures.
    pub failed: bool,
    /// At most this many; 0 sets no limit.
    pub limit: usize,
    /// Only those stored before this: the previous page's [`more`](Page::more).
    pub before: Option<Position>,
}

/// An entry's place in the order of storing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

/// The answer to a [`Query`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The last stored comes first.
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    pub more: Option<Position>,
}

impl Entry {
    /// The most output that is kept, in bytes. Of more, the end is kept.
    pub const OUTPUT_LIMIT: usize = 64 << 10;
}

impl Query {
    /// How many of the newest matches a back end must find: one beyond the page shows that there
    /// are more.
    pub fn wanted(&self) -> usize {
        self.limit.wrapping_sub(1).saturating_add(2)
    }

    /// The page that `matches` make, in whatever order they come.
    pub fn page(&self, mut matches: Vec<(Position, Entry)>) -> Page {
        matches.sort_unstable_by_key(|(position, _)| Reverse(*position));
        let has_more = self.wanted() <= matches.len();
        matches.truncate(self.wanted() - 1);
        Page {
            more: matches.last().filter(|_| has_more).map(|last| last.0),
            entries: matches.into_iter().map(|(_, entry)| entry).collect(),
        }
    }
}

/// A time as stores compare it. Those outside 1970 to 2262 become the nearer end.
#[cfg(any(feature = "postgres", feature = "redis", feature = "sqlite"))]
pub(crate) fn nanoseconds(at: Timestamp) -> i64 {
    i64::try_from(at.as_nanosecond().max(0)).unwrap_or(i64::MAX)
}
