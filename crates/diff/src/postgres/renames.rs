//! Following tables and indexes through a rename, lest it pass for a loss and a sudden growth.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use timewindow_postgres::{Shape, shape};

use super::reading::{Key, Listing, Reading};

/// The later key of each table and index whose key changed, by its earlier one.
#[derive(Default)]
pub(super) struct Renames<'a>(HashMap<Key<'a>, Key<'a>>);

impl<'a> Renames<'a> {
    pub(super) fn find(old: &Reading<'a>, new: &Reading<'a>, restarted: bool) -> Self {
        let mut renames = Self::default();
        for (query, oid) in [("tables", "relid"), ("indexes", "indexrelid")] {
            let list = |it: &Reading<'a>| it.listing(query, shape(query)?).ok();
            let Some((old, new)) = list(old).zip(list(new)) else {
                continue;
            };
            let known = new.rows.iter();
            let known =
                known.filter_map(|(key, row)| Some(((&key.database, row.get(oid)?.raw()), key)));
            let known: HashMap<_, _> = known.collect();
            for (from, row) in &old.rows {
                // A restored server has the old names under other identifiers.
                if let Some(&to) = row
                    .get(oid)
                    .and_then(|it| known.get(&(&from.database, it.raw())))
                    && to != from
                    && !(restarted && new.rows.contains_key(from))
                {
                    renames.0.insert(from.clone(), to.clone());
                }
            }
        }
        renames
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
