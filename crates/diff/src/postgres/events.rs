//! What somebody did between two readings: rows that came, went or were redefined.

use std::collections::HashSet;
use std::mem::discriminant;

use serde::Serialize;

use super::reading::text;
use super::{Pair, Subject};
use crate::json::{Fields, Json};

/// A row that came or went, or a change in one of its columns.
#[derive(Debug, Serialize)]
pub(super) struct Event<'a> {
    #[serde(flatten)]
    pub subject: Subject<'a>,
    #[serde(flatten)]
    pub what: What<'a>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub(super) enum What<'a> {
    Added {
        row: Fields<'a>,
    },
    Removed {
        row: Fields<'a>,
    },
    Changed {
        column: &'static str,
        from: Json<'a>,
        to: Json<'a>,
        /// Of a setting.
        #[serde(skip_serializing_if = "Option::is_none")]
        unit: Option<Json<'a>>,
    },
}

impl<'a> Pair<'a, '_> {
    pub(super) fn comings_and_goings(&self) -> impl Iterator<Item = Event<'a>> {
        // Each library and version brings settings of its own, which nobody has set.
        let is_news = |row: &&Fields| {
            self.query != "settings" || text(row, "source").is_some_and(|it| it != "default")
        };
        let event = |row: &Fields<'a>, what| Event {
            subject: self.subject(row),
            what,
        };
        let removed = self
            .old
            .rows
            .iter()
            .filter(|(key, _)| self.new.rules_out(key));
        let added = self
            .new
            .rows
            .iter()
            .filter(|(key, _)| self.old.rules_out(key));
        let removed = (removed.map(|(_, row)| row).filter(is_news))
            .map(move |row| event(row, What::Removed { row: row.clone() }));
        let added = (added.map(|(_, row)| row).filter(is_news))
            .map(move |row| event(row, What::Added { row: row.clone() }));
        removed.chain(added)
    }

    pub(super) fn redefinitions(&self) -> impl Iterator<Item = Event<'a>> {
        self.new.rows.iter().flat_map(move |(key, new)| {
            let old = self.old.rows.get(key);
            self.shape.watched.iter().filter_map(move |&column| {
                let (from, to) = (*old?.get(column)?, *new.get(column)?);
                let unit = new
                    .get("unit")
                    .filter(|it| column == "setting" && !it.is_null());
                (!from.same(to) && !self.later.explain(column, from, to)).then(|| Event {
                    subject: self.subject(new),
                    what: What::Changed {
                        column,
                        from,
                        to,
                        unit: unit.copied(),
                    },
                })
            })
        })
    }
}

/// A table that came or went stands for its columns, indexes and other parts.
pub(super) fn fold_parts<'a>(objects: &mut Vec<Event<'a>>) {
    let table = |it: &Event<'a>| {
        let (What::Added { row } | What::Removed { row }) = &it.what else {
            return None;
        };
        let name = text(row, "table_name").or_else(|| text(row, "relname"))?;
        let place = ["database", "schemaname"].map(|column| text(row, column));
        Some((discriminant(&it.what), place, name))
    };
    let is_table = |it: &Event| ["tables", "views"].contains(&&*it.subject.query);
    let tables = objects.iter().filter(|it| is_table(it));
    let tables: HashSet<_> = tables.filter_map(table).collect();
    objects.retain(|it| is_table(it) || table(it).is_none_or(|it| !tables.contains(&it)));
}
