//! Following objects through a rename, lest it pass for a loss and a sudden growth.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use timewindow_postgres::{Shape, shape};

use super::reading::{Key, Listing, Names, Reading};

/// The later key of each table and index whose key changed, by its earlier one.
pub(super) struct Renames<'a>(HashMap<Key<'a>, Key<'a>>);

impl<'a> Renames<'a> {
    /// Also tells `old` the later names of its databases and roles, which are part of any key.
    pub(super) fn find(old: &mut Reading<'a>, new: &Reading<'a>, restarted: bool) -> Self {
        let [databases, roles] = [("databases", "datid"), ("roles", "oid")].map(|(query, oid)| {
            let moves = moves([old, new], query, oid, restarted)
                .into_iter()
                .flatten();
            (moves.filter_map(|(mut from, mut to)| from.cells.pop().zip(to.cells.pop()))).collect()
        });
        old.later = Names {
            databases,
            roles,
            ..Names::default()
        };
        let [tables, indexes] = [("tables", "relid"), ("indexes", "indexrelid")]
            .map(|(query, oid)| moves([old, new], query, oid, restarted).unwrap_or_default());
        let qualified = |key: &Key| key.cells.join(".").replace('"', "");
        let names = tables.iter().map(|(from, to)| [from, to].map(qualified));
        old.later.tables = names.collect();
        Self(tables.into_iter().chain(indexes).collect())
    }

    /// Gives the rows of the earlier reading their later keys.
    pub(super) fn apply(&self, shape: &Shape, old: &mut Listing<'a>) {
        let lengths: &[usize] = match shape.key[..] {
            _ if self.0.is_empty() => return,
            ["database", "schemaname", "relname", "indexrelname"] => &[3, 2],
            ["database", "schemaname", "relname", ..] => &[2],
            _ => return,
        };
        let later = |key: &Key<'a>| {
            lengths.iter().find_map(|&length| {
                let mut start = key.clone();
                let rest = start.cells.split_off(length);
                let mut later = self.0.get(&start)?.clone();
                later.cells.extend(rest);
                Some(later)
            })
        };
        let taken: HashSet<_> = old.rows.keys().filter_map(later).collect();
        for (mut key, row) in take(&mut old.rows) {
            match later(&key) {
                Some(later) => key = later,
                // It was dropped and another has its name, so it must match nothing.
                None if taken.contains(&key) => key.cells.push("".into()),
                None => {}
            }
            old.rows.insert(key, row);
        }
    }
}

/// The earlier and later key of each row of `query` that has another, going by the column `oid`.
fn moves<'a>(
    readings: [&Reading<'a>; 2],
    query: &str,
    oid: &str,
    restarted: bool,
) -> Option<Vec<(Key<'a>, Key<'a>)>> {
    let [old, new] = readings.map(|it| it.listing(query, shape(query)?).ok());
    let (old, new) = (old?, new?);
    let known = new.rows.iter();
    let known = known.filter_map(|(key, row)| Some(((&key.database, row.get(oid)?.raw()), key)));
    let known: HashMap<_, _> = known.collect();
    let moves = old.rows.iter().filter_map(|(from, row)| {
        let Some(&to) = known.get(&(&from.database, row.get(oid)?.raw())) else {
            // A table that was dropped and made again has lost its rows, so it must match nothing.
            // An index gets another identifier just by being rebuilt.
            new.rows.get(from)?.get(oid)?;
            let mut nothing = from.clone();
            *nothing.cells.last_mut()? += "\0";
            return (query == "tables" && !restarted).then(|| (from.clone(), nothing));
        };
        // A restored server has the old names under other identifiers.
        (to != from && !(restarted && new.rows.contains_key(from)))
            .then(|| (from.clone(), to.clone()))
    });
    Some(moves.collect())
}
