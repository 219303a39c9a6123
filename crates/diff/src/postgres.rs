//! What an administrator would report of two readings of a PostgreSQL server.

mod counters;
mod events;
mod reading;
mod renames;
mod show;

use std::time::Duration;

use serde::Serialize;
use timewindow_postgres::{Kind, Shape, shape};

use self::counters::{Growth, Rates, Statement};
use self::events::Event;
use self::reading::{Listing, Names, Reading};
pub use self::reading::{narrow, queries};
use self::renames::Renames;
use crate::json::{Fields, Json};
use crate::omission::{Omission, Reason};
use crate::paths::{Change, Walk};

/// How a server changed. It serializes whole, and its [`lines`](Self::lines) give the top of each list.
#[derive(Debug, Default, Serialize)]
#[serde(tag = "kind", rename = "postgres")]
pub struct Report<'a> {
    restarted: bool,
    /// Its start, version, role and timeline.
    server: Vec<Event<'a>>,
    /// The queries in which counters began again.
    resets: Vec<String>,
    settings: Vec<Event<'a>>,
    objects: Vec<Event<'a>>,
    /// Problems that came and went.
    findings: Vec<Event<'a>>,
    /// The largest first.
    growth: Vec<Growth<'a>>,
    /// Those that gained most time first.
    statements: Vec<Statement<'a>>,
    /// In the user's own queries.
    changes: Vec<Change<'a>>,
    /// Of each query, the busiest rows first.
    rates: Vec<Rates<'a>>,
    not_compared: Vec<Omission>,
}

/// Which row of which query.
#[derive(Debug, Serialize)]
struct Subject<'a> {
    query: String,
    key: Fields<'a>,
}

/// A built-in query, in both readings.
struct Pair<'a, 'q> {
    query: &'q str,
    shape: &'static Shape,
    old: Listing<'a>,
    new: Listing<'a>,
    later: &'q Names<'a>,
    elapsed: Duration,
}

impl<'a> Report<'a> {
    /// Compares readings that were taken `elapsed` apart; if that is zero there are no rates. `None`
    /// unless both have the bookkeeping that comes with the built-in set, keys or several databases.
    pub fn new(old: Json<'a>, new: Json<'a>, elapsed: Duration) -> Option<Self> {
        let (mut old, new) = (Reading::new(old)?, Reading::new(new)?);
        let mut report = Self {
            restarted: differs(&old.server, &new.server, "started_at"),
            ..Self::default()
        };
        let renames = Renames::find(&mut old, &new, report.restarted);
        let gone = old
            .queries
            .keys()
            .filter(|it| !new.queries.contains_key(*it));
        for query in new.queries.keys().chain(gone) {
            if let Err(reason) = report.add(query, [&old, &new], &renames, elapsed) {
                report.not_compared.push(Omission::new(query, reason));
            }
        }
        events::fold_parts(&mut report.objects);
        let larger_first = |a: f64, b: f64| b.total_cmp(&a);
        (report.growth).sort_by(|a, b| larger_first(a.delta.approximate(), b.delta.approximate()));
        (report.statements).sort_by(|a, b| larger_first(a.time_ms, b.time_ms));
        Some(report)
    }

    /// Whether nothing was found to differ, not even a counter.
    pub fn is_empty(&self) -> bool {
        let counts = [self.growth.len(), self.statements.len(), self.rates.len()];
        counts == [0; 3] && self.news().is_empty()
    }

    /// The queries that list objects, findings or a user's rows, and were cut short. Some
    /// [`news`](Self::news) may be missing.
    pub fn blind_spots(&self) -> impl Iterator<Item = &str> {
        let partial = self
            .not_compared
            .iter()
            .filter(|it| it.reason == Reason::Partial);
        let queries = partial.map(|it| &*it.query);
        queries.filter(|query| shape(query).is_none_or(|shape| shape.kind != Kind::Measures))
    }

    fn add(
        &mut self,
        query: &str,
        [old, new]: [&Reading<'a>; 2],
        renames: &Renames<'a>,
        elapsed: Duration,
    ) -> Result<(), Reason> {
        let own_key = new.own_key(query).or_else(|| old.own_key(query));
        let shape = shape(query).filter(|_| own_key.is_none());
        if shape.is_some_and(|shape| matches!(shape.kind, Kind::Activity)) {
            return Ok(());
        }
        let is_whole = if let Some(shape) = shape {
            let mut pair = Pair {
                query,
                shape,
                old: old.listing(query, shape)?,
                new: new.listing(query, shape)?,
                later: &old.later,
                elapsed,
            };
            if old.is_early != new.is_early {
                // The first set read fewer settings and sizes, and no partitioned table.
                let had_all = !["settings", "database_sizes"].contains(&query);
                pair.new.rows.retain(|key, row| {
                    let is_partitioned = row.get("heap_blks_read").is_some_and(|it| it.is_null());
                    pair.old.rows.contains_key(key) || (had_all && !is_partitioned)
                });
            }
            renames.apply(shape, &mut pair.old);
            self.add_builtin(&pair);
            (pair.old).is_whole_beside(&pair.new, |name| old.lacks(name) || new.lacks(name))
        } else {
            let gaps = [old, new].map(|it| it.gaps(query, true));
            let [before, after] = [old, new].map(|reading| {
                let mut rows = reading.items(query)?;
                let database = |row: &Json<'a>| reading.name(&row.fields()?, "database");
                rows.retain(|row| {
                    !gaps
                        .iter()
                        .any(|it| it.cover(database(row).unwrap_or_default()))
                });
                Ok(rows)
            });
            let named = Vec::from_iter(own_key.iter().flatten().map(|column| &**column));
            let key = if named.is_empty() {
                &["id"][..]
            } else {
                &named
            };
            let mut walk = Walk::new(Some(query));
            walk.items(&before?, &after?, key);
            self.changes.extend(walk.changes);
            gaps[0].hide_nothing_beside(&gaps[1])
        };
        is_whole.then_some(()).ok_or(Reason::Partial)
    }

    fn add_builtin(&mut self, pair: &Pair<'a, '_>) {
        let events = match pair.shape.kind {
            Kind::Findings => &mut self.findings,
            _ if pair.shape.key.is_empty() => &mut self.server,
            _ if pair.query.ends_with("settings") => &mut self.settings,
            _ => &mut self.objects,
        };
        if matches!(pair.shape.kind, Kind::Objects | Kind::Findings) {
            events.extend(pair.comings_and_goings());
        }
        events.extend(pair.redefinitions());
        self.growth.extend(pair.growth());
        let (rates, was_reset) = pair.rates();
        self.resets.extend(was_reset.then(|| pair.query.to_owned()));
        if pair.query == "statements" {
            self.statements.extend(pair.statements());
        }
        self.rates.extend(rates);
    }
}

impl<'a> Pair<'a, '_> {
    fn subject(&self, row: &Fields<'a>) -> Subject<'a> {
        let cell = |&column: &&'static str| Some((column.into(), *row.get(column)?));
        Subject {
            query: self.query.to_owned(),
            key: self.shape.key.iter().filter_map(cell).collect(),
        }
    }
}

/// Whether both rows have the column, with different values.
fn differs(old: &Fields<'_>, new: &Fields<'_>, column: &str) -> bool {
    matches!((old.get(column), new.get(column)), (Some(old), Some(new)) if !old.same(*new))
}
