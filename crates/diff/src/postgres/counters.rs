//! What grew between two readings: sizes, counters, and the time of statements.

use indexmap::IndexMap;
use serde::Serialize;

use super::reading::Key;
use super::{Pair, Subject, differs};
use crate::decimal::Decimal;
use crate::json::{Fields, Json};

/// A size that changed.
#[derive(Debug, Serialize)]
pub(super) struct Growth<'a> {
    #[serde(flatten)]
    pub subject: Subject<'a>,
    pub column: &'static str,
    /// `None` if it is new.
    pub from: Option<Json<'a>>,
    pub to: Json<'a>,
    pub delta: Decimal,
    pub per_second: Option<f64>,
}

/// The counters of one row that moved.
#[derive(Debug, Serialize)]
pub(super) struct Rates<'a> {
    #[serde(flatten)]
    pub subject: Subject<'a>,
    /// What was counted just before a reset is lost, so the real figures may be higher.
    pub reset: bool,
    pub counters: IndexMap<&'static str, Gain>,
}

#[derive(Debug, Serialize)]
pub(super) struct Gain {
    pub delta: Decimal,
    pub per_second: Option<f64>,
}

/// A statement that ran between the readings.
#[derive(Debug, Serialize)]
pub(super) struct Statement<'a> {
    pub key: Fields<'a>,
    pub text: Option<Json<'a>>,
    pub time_ms: f64,
    /// Whether it may have gained more time than that.
    pub at_least: bool,
    /// `None` if its earlier count is not known.
    pub calls: Option<Decimal>,
    pub mean_ms: Option<f64>,
    /// Up to the earlier reading.
    pub mean_before_ms: Option<f64>,
}

const TIME: &str = "total_exec_time";

impl<'a> Pair<'a, '_> {
    pub(super) fn growth(&self) -> impl Iterator<Item = Growth<'a>> {
        self.new.rows.iter().flat_map(move |(key, new)| {
            self.shape.sizes.iter().filter_map(move |&column| {
                let to = *new.get(column)?;
                let (from, delta) = match self.old.rows.get(key) {
                    Some(old) => (old.get(column).copied(), to.minus(*old.get(column)?)?),
                    None => (None, to.number().filter(|_| self.old.rules_out(key))?),
                };
                (!delta.is_zero()).then(|| Growth {
                    subject: self.subject(new),
                    column,
                    from,
                    to,
                    delta,
                    per_second: self.per_second(delta),
                })
            })
        })
    }

    /// The rows that moved, the busiest first, and whether any row was reset.
    pub(super) fn rates(&self) -> (Vec<Rates<'a>>, bool) {
        let mut was_reset = false;
        let rows = self
            .new
            .rows
            .iter()
            .filter_map(|(key, new)| self.gains(key, new));
        let rows = rows.inspect(|row| was_reset |= row.reset);
        let mut rows = Vec::from_iter(rows.filter(|row| !row.counters.is_empty()));
        let total = |row: &Rates| {
            row.counters
                .values()
                .map(|it| it.delta.approximate())
                .sum::<f64>()
        };
        rows.sort_by(|a, b| total(b).total_cmp(&total(a)));
        (rows, was_reset)
    }

    pub(super) fn statements(&self) -> impl Iterator<Item = Statement<'a>> {
        let number = |row: &Fields, column| Some(row.get(column)?.number()?.approximate());
        let mean = move |row: &Fields| Some(number(row, TIME)? / number(row, "calls")?.max(1.0));
        // The list is ranked by the magnitude of time, so one that fell off it was no higher than its last.
        let least = self.old.rows.values().filter_map(|row| number(row, TIME));
        let ceiling =
            (least.reduce(f64::min)).map(|it| 10_f64.powf((it + 1.0).log10().floor() + 1.0));
        self.new.rows.iter().filter_map(move |(key, new)| {
            let (time_ms, calls, at_least) = match self.gains(key, new) {
                Some(Rates {
                    counters, reset, ..
                }) => {
                    let calls = counters.get("calls").map(|it| it.delta);
                    (counters.get(TIME)?.delta.approximate(), calls, reset)
                }
                None => (number(new, TIME)? - ceiling?, None, true),
            };
            (0.0 < time_ms).then(|| Statement {
                key: self.subject(new).key,
                text: new.get("query").copied().filter(|text| !text.is_null()),
                time_ms,
                at_least,
                calls,
                mean_ms: calls.map_or_else(|| mean(new), |it| Some(time_ms / it.approximate())),
                mean_before_ms: self.old.rows.get(key).and_then(mean),
            })
        })
    }

    /// `None` if the row's earlier counts are not known. A new row, or one that was reset, counts
    /// from zero.
    fn gains(&self, key: &Key<'a>, new: &Fields<'a>) -> Option<Rates<'a>> {
        let old = self.old.rows.get(key);
        // A position in the WAL may step back, but never starts from zero.
        let is_position = ["server", "subscription_progress"].contains(&self.query);
        let is_unknown = old.is_none() && (is_position || !self.old.rules_out(key));
        if self.shape.counters.is_empty() || is_unknown {
            return None;
        }
        let since = |old: &Fields<'a>, column: &str| new.get(column)?.minus(*old.get(column)?);
        let mut counters = self.shape.counters.iter();
        let fell = counters.any(|it| {
            old.and_then(|old| since(old, it))
                .is_some_and(Decimal::is_negative)
        });
        let has_counted = |old: &&Fields| {
            let mut counts = self
                .shape
                .counters
                .iter()
                .filter_map(|it| old.get(*it)?.number());
            counts.any(|count| !count.is_zero())
        };
        let marked = (old.filter(has_counted).zip(self.shape.reset))
            .is_some_and(|(old, mark)| differs(old, new, mark));
        let from_zero = match self.query {
            _ if is_position => false,
            // Resetting one table marks its database too, whose counters go on.
            "databases" => fell,
            _ => fell || marked,
        };
        let gain = |&column: &&'static str| {
            let delta = match old.filter(|_| !from_zero) {
                Some(old) => since(old, column)?,
                None => new.get(column)?.number()?,
            };
            let per_second = self.per_second(delta);
            (!delta.is_zero() && !delta.is_negative())
                .then_some((column, Gain { delta, per_second }))
        };
        Some(Rates {
            subject: self.subject(new),
            reset: fell || marked,
            counters: self.shape.counters.iter().filter_map(gain).collect(),
        })
    }

    fn per_second(&self, delta: Decimal) -> Option<f64> {
        (!self.elapsed.is_zero()).then(|| delta.approximate() / self.elapsed.as_secs_f64())
    }
}
