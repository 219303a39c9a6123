//! One reading of a server, and what its bookkeeping says of each query's rows.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::Value;
use timewindow_postgres::{BOOKKEEPING, Shape};

use crate::json::{Fields, Json};
use crate::omission::Reason;

/// `data` with only these of its fields, and what its bookkeeping says of them. `None` if it has
/// none of them.
pub fn narrow(data: Json<'_>, queries: &[impl AsRef<str>]) -> Option<String> {
    let is_wanted = |name: &str| queries.iter().any(|query| query.as_ref() == name);
    let is_relevant = |note: &Json| {
        let query = note.get("query").and_then(Json::string);
        query.is_none_or(|query| is_wanted(&query))
    };
    let mut fields = data.fields()?;
    fields.keys().find(|name| is_wanted(name))?;
    let has_books = has_books(&fields);
    if has_books {
        (fields.entry("left_out".into())).or_insert(Json::parse("[]").ok()?);
    }
    let kept = fields.iter().filter_map(|(name, value)| {
        let key = Value::from(&**name);
        if is_wanted(name) {
            return Some(format!("{key}:{value}"));
        }
        let notes = (has_books && BOOKKEEPING.contains(&&**name)).then(|| value.items())??;
        let notes = Vec::from_iter(notes.into_iter().filter(is_relevant).map(Json::raw));
        Some(format!("{key}:[{}]", notes.join(",")))
    });
    Some(format!("{{{}}}", Vec::from_iter(kept).join(",")))
}

/// Each query's name and rows, if `data` holds arrays of rows, and nothing else but nulls.
pub fn queries(data: Json<'_>) -> Option<Fields<'_>> {
    let has_rows = |fields: &Fields| fields.values().any(|it| !it.is_null());
    let mut fields = data.fields().filter(are_queries).filter(has_rows)?;
    if has_books(&fields) {
        fields.retain(|name, _| !BOOKKEEPING.contains(&&**name));
    }
    Some(fields)
}

fn are_queries(fields: &Fields<'_>) -> bool {
    let is_result = |it: &Json| it.is_null() || it.raw() == "[]" || it.raw().starts_with("[{");
    fields.values().all(is_result)
}

/// The first built-in set left nothing out and did not say so. It is known by its queries.
fn has_books(fields: &Fields<'_>) -> bool {
    let has = |name: &str| fields.contains_key(name);
    let first_set = ["server", "archiver", "wraparound", "table_sizes"];
    (has("left_out") || first_set.into_iter().all(has)) && are_queries(fields)
}

pub(super) struct Reading<'a> {
    pub queries: Fields<'a>,
    /// The row of the query `server`.
    pub server: Fields<'a>,
    /// Whether it is of the first built-in set, which read fewer settings and sizes.
    pub is_early: bool,
    /// The notes of rows and databases that are missing.
    left_out: Vec<Fields<'a>>,
    not_applicable: Vec<Fields<'a>>,
    /// The keys of the user's own queries.
    own: Vec<Fields<'a>>,
    /// Every database has an extension, so these name all that were read.
    extensions: Vec<Fields<'a>>,
    /// All that there were, read or not.
    databases: Vec<Fields<'a>>,
    /// Its keys and notes go by these.
    pub later: Names<'a>,
}

/// What the databases, roles and tables that were renamed since a reading are called now.
#[derive(Default)]
pub(super) struct Names<'a> {
    pub databases: HashMap<Cow<'a, str>, Cow<'a, str>>,
    pub roles: HashMap<Cow<'a, str>, Cow<'a, str>>,
    /// The earlier and the later name, with its schema and without quotes.
    pub tables: HashSet<[String; 2]>,
}

/// A built-in query's rows.
pub(super) struct Listing<'a> {
    pub rows: IndexMap<Key<'a>, Fields<'a>>,
    gaps: Gaps<'a>,
    /// The databases that it ran in, unless it is about the whole cluster.
    visited: Option<HashSet<Cow<'a, str>>>,
}

/// The databases in which a query lacks rows; `None` stands for all.
pub(super) struct Gaps<'a> {
    left_out: HashSet<Option<Cow<'a, str>>>,
    not_applicable: HashSet<Option<Cow<'a, str>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key<'a> {
    /// The one that the row was read in.
    pub database: Cow<'a, str>,
    pub cells: Vec<Cow<'a, str>>,
}

impl<'a> Reading<'a> {
    pub(super) fn new(data: Json<'a>) -> Option<Self> {
        let mut queries = data.fields().filter(has_books)?;
        let rows = |name| {
            queries
                .get(name)
                .and_then(|it| it.rows())
                .unwrap_or_default()
        };
        let (mut left_out, not_applicable) = (rows("left_out"), rows("not_applicable"));
        left_out.retain(|note| {
            text(note, "error").is_some() || note.get("rows").is_some_and(|it| it.raw() != "0")
        });
        let (server, own) = (rows("server").pop(), rows("query_keys"));
        let (extensions, databases) = (rows("extensions"), rows("databases"));
        let is_early = !queries.contains_key("not_applicable");
        queries.retain(|name, _| !BOOKKEEPING.contains(&&**name));
        Some(Self {
            is_early,
            queries,
            server: server.unwrap_or_default(),
            left_out,
            not_applicable,
            own,
            extensions,
            databases,
            later: Names::default(),
        })
    }

    /// The columns of its key, if the query is one of the user's own.
    pub(super) fn own_key(&self, query: &str) -> Option<Vec<Cow<'a, str>>> {
        let note =
            (self.own.iter()).find(|note| text(note, "query").is_some_and(|it| it == query))?;
        let key = note.get("key").and_then(|key| key.items());
        Some(key.into_iter().flatten().map(Json::cell).collect())
    }

    pub(super) fn gaps(&self, query: &str, per_database: bool) -> Gaps<'a> {
        let applies = |note: &&Fields| text(note, "query").map_or(per_database, |it| it == query);
        let database = |note: &Fields<'a>| self.name(note, "database").filter(|_| per_database);
        let places = |notes: &[Fields<'a>]| notes.iter().filter(applies).map(database).collect();
        Gaps {
            left_out: places(&self.left_out),
            not_applicable: places(&self.not_applicable),
        }
    }

    /// Whether it is known that there was no such database.
    pub(super) fn lacks(&self, database: &str) -> bool {
        let is_other = |row| {
            self.name(row, "datname")
                .is_some_and(|name| name != database)
        };
        !self.databases.is_empty() && self.databases.iter().all(is_other)
    }

    pub(super) fn items(&self, query: &str) -> Result<Vec<Json<'a>>, Reason> {
        let result = self.queries.get(query).ok_or(Reason::Absent)?;
        result.items().ok_or(Reason::Failed)
    }

    pub(super) fn listing(&self, query: &str, shape: &Shape) -> Result<Listing<'a>, Reason> {
        let rows = self.items(query)?.into_iter().filter_map(Json::fields);
        let rows = Vec::from_iter(rows.filter(is_lasting));
        // Rows name their database only if several are read.
        let home = self.name(&self.server, "database").unwrap_or_default();
        let database = |row: &Fields<'a>| match self.name(row, "database") {
            _ if !shape.per_database => Cow::default(),
            named => named.unwrap_or_else(|| home.clone()),
        };
        let visited = shape.per_database.then(|| {
            let mut visited = HashSet::from_iter(rows.iter().chain(&self.extensions).map(database));
            visited.extend(visited.is_empty().then(|| home.clone()));
            visited
        });
        let key = |row: &Fields<'a>| {
            let columns = (shape.key.iter()).filter(|it| !shape.per_database || **it != "database");
            let cell = |name: &&str| self.name(row, name).unwrap_or_default();
            Key {
                database: database(row),
                cells: columns.map(cell).collect(),
            }
        };
        Ok(Listing {
            rows: rows.into_iter().map(|row| (key(&row), row)).collect(),
            gaps: self.gaps(query, shape.per_database),
            visited,
        })
    }

    /// A row's cell, as a later reading would have it.
    pub(super) fn name(&self, row: &Fields<'a>, column: &str) -> Option<Cow<'a, str>> {
        let cell = row.get(column).filter(|it| !it.is_null())?.cell();
        Some(self.later.of(column, cell))
    }
}

impl<'a> Names<'a> {
    fn of(&self, column: &str, name: Cow<'a, str>) -> Cow<'a, str> {
        let names = match column {
            "database" | "datname" => &self.databases,
            "role" => &self.roles,
            _ => return name,
        };
        match names.get(&name) {
            Some(later) => later.clone(),
            // It was dropped and another has its name, so it must match nothing.
            None if names.values().any(|later| *later == name) => name + "\0",
            None => name,
        }
    }

    /// Whether a column that refers to roles or tables changed only because they were renamed.
    pub(super) fn explain(&self, column: &str, from: Json<'a>, to: Json<'a>) -> bool {
        if ["referenced_table", "partition_of"].contains(&column) {
            return (self.tables).contains(&[from, to].map(|it| it.cell().replace('"', "")));
        }
        let entries = |value: Json<'a>, names: &Self| {
            let entries = value.items().unwrap_or_else(|| vec![value]).into_iter();
            // A grant reads `grantee=privileges/grantor`.
            let entries = entries.map(|entry| {
                let entry = entry.cell();
                let words = entry.split(['=', '/']);
                Vec::from_iter(words.map(|word| names.of("role", word.to_owned().into())))
            });
            HashSet::<_>::from_iter(entries)
        };
        !self.roles.is_empty()
            && ["owner", "member_of", "grants"].contains(&column)
            && entries(from, self) == entries(to, &Self::default())
    }
}

impl<'a> Listing<'a> {
    /// Whether there was no such row, as against one that may have gone unseen.
    pub(super) fn rules_out(&self, key: &Key<'a>) -> bool {
        !self.rows.contains_key(key)
            && !self.gaps.cover(key.database.clone())
            && (self.visited.as_ref()).is_none_or(|visited| visited.contains(&key.database))
    }

    /// Whether both have all their rows, from the same databases, but for those that came or went.
    pub(super) fn is_whole_beside(
        &self,
        other: &Self,
        came_or_went: impl Fn(&str) -> bool,
    ) -> bool {
        let visited = self.visited.as_ref().zip(other.visited.as_ref());
        self.gaps.hide_nothing_beside(&other.gaps)
            && visited.is_none_or(|(a, b)| a.symmetric_difference(b).all(|it| came_or_went(it)))
    }
}

impl<'a> Gaps<'a> {
    pub(super) fn cover(&self, database: Cow<'a, str>) -> bool {
        let has = |place| self.left_out.contains(place) || self.not_applicable.contains(place);
        [None, Some(database)].iter().any(has)
    }

    /// Where a query applies in neither reading, there is nothing to miss.
    pub(super) fn hide_nothing_beside(&self, other: &Self) -> bool {
        self.left_out.is_empty()
            && other.left_out.is_empty()
            && self.not_applicable == other.not_applicable
    }
}

pub(super) fn text<'a>(row: &Fields<'a>, column: &str) -> Option<Cow<'a, str>> {
    row.get(column)?.string()
}

/// Temporary tables and backups come and go with a session.
fn is_lasting(row: &Fields<'_>) -> bool {
    let passing = [
        ("schemaname", "pg_temp_"),
        ("application_name", "pg_basebackup"),
        ("slot_name", "pg_basebackup_"),
    ];
    !(passing.iter())
        .any(|(column, start)| text(row, column).is_some_and(|it| it.starts_with(start)))
}
