//! The built-in set, as the files in `builtin/` spell it.
//!
//! A query starts with `-- name:`. Headers of the same form follow, each a list of words:
//!
//! | Header | Says |
//! |---|---|
//! | `kind`, `key`, `counters`, `reset`, `sizes`, `watched` | Its [`Shape`] |
//! | `when` | [Conditions](crate::facts), between commas, without which it does not apply. At the end of a line, they keep or drop that line. |
//! | `marks: monitor` | Without `pg_monitor` it would show a part of the truth, so it fails instead |
//! | `marks: ranked` | Its most important rows come first, and the last may be left out to fit |
//! | `marks: per_database` | It sees only the connected database. It is ranked too. |
//! | `marks: detail` | It gets a smaller share when rows are left out |
//! | `marks: optional` | It does not apply where a host forbids it |
//!
//! A call of the form `pg_function(…)::type`, with no space in it, becomes null where a host forbids it.

use std::sync::LazyLock;

use crate::facts::Facts;

/// What the columns of a built-in query mean. A server's version may lack some of them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Shape {
    /// What a row is.
    pub kind: Kind,
    /// Whether it sees only one database, and so runs in each.
    pub per_database: bool,
    /// The columns that tell rows apart; none if there is one row. A missing one counts as null.
    pub key: Vec<&'static str>,
    /// Those that only grow, until the statistics are reset.
    pub counters: Vec<&'static str>,
    /// The one that changes at a reset.
    pub reset: Option<&'static str>,
    /// Those that hold a size in bytes.
    pub sizes: Vec<&'static str>,
    /// Those that define the row's subject, so that any change is news.
    pub watched: Vec<&'static str>,
}

/// What it means that a row appears or vanishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Something was created or dropped.
    Objects,
    /// A problem arose, or was cured.
    Findings,
    /// Nothing: the row describes what another query lists.
    Measures,
    /// Nothing: the row describes a moment.
    Activity,
}

/// The shape of the built-in query of this name.
pub fn shape(query: &str) -> Option<&'static Shape> {
    let found = ALL.iter().find(|builtin| builtin.name == query);
    found.map(|builtin| &builtin.shape)
}

#[derive(Debug)]
pub(crate) struct Builtin {
    pub name: &'static str,
    pub needs_monitor: bool,
    pub is_ranked: bool,
    pub is_detail: bool,
    pub is_optional: bool,
    pub shape: Shape,
    text: &'static str,
}

pub(crate) static ALL: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let files = [
        include_str!("builtin/server.sql"),
        include_str!("builtin/activity.sql"),
        include_str!("builtin/replication.sql"),
        include_str!("builtin/tables.sql"),
        include_str!("builtin/indexes.sql"),
        include_str!("builtin/schema.sql"),
    ];
    Vec::from_iter(files.into_iter().flat_map(sections).map(Builtin::parse))
});

const WHEN: &str = "-- when: ";

impl Builtin {
    /// Its statement for this server, or why it does not apply.
    pub(crate) fn sql(&self, facts: &Facts, query_text: bool) -> Result<String, String> {
        let mut sql = String::new();
        for line in self.text.lines() {
            let (code, conditions) = line.split_once(WHEN).unwrap_or((line, ""));
            let mut conditions = conditions.split_terminator(", ");
            match conditions.find_map(|condition| facts.lacks(condition, query_text)) {
                Some(reason) if code.is_empty() => return Err(reason),
                None if is_code(code) => sql.extend([code, "\n"]),
                _ => {}
            }
        }
        for (name, piece) in sections(include_str!("builtin/pieces.sql")) {
            let code = Vec::from_iter(piece.lines().filter(|line| is_code(line)));
            sql = sql.replace(&format!("{{{name}}}"), &code.join("\n"));
        }
        Ok(facts.qualify(sql))
    }

    fn parse((name, text): (&'static str, &'static str)) -> Self {
        let header = |name: &str| {
            let lines = text.lines().filter_map(|line| {
                let (key, words) = line.strip_prefix("-- ")?.split_once(": ")?;
                (key == name).then_some(words)
            });
            Vec::from_iter(lines.flat_map(str::split_whitespace))
        };
        let marks = header("marks");
        let per_database = marks.contains(&"per_database");
        let database = per_database.then_some("database");
        Self {
            name,
            needs_monitor: marks.contains(&"monitor"),
            is_ranked: per_database || marks.contains(&"ranked"),
            is_detail: marks.contains(&"detail"),
            is_optional: marks.contains(&"optional"),
            shape: Shape {
                kind: match header("kind")[..] {
                    ["objects"] => Kind::Objects,
                    ["findings"] => Kind::Findings,
                    ["activity"] => Kind::Activity,
                    _ => Kind::Measures,
                },
                per_database,
                key: database.into_iter().chain(header("key")).collect(),
                counters: header("counters"),
                reset: header("reset").pop(),
                sizes: header("sizes"),
                watched: header("watched"),
            },
            text,
        }
    }
}

/// Each name, and the text below it.
fn sections(file: &str) -> impl Iterator<Item = (&str, &str)> {
    let sections = file.split("\n-- name: ").skip(1);
    sections.filter_map(|section| section.split_once('\n'))
}

fn is_code(line: &str) -> bool {
    !line.is_empty() && !line.trim_start().starts_with("--")
}
