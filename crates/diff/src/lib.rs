//! Compares and tabulates text, JSON and rows, to the last digit.
//!
//! A [`Diff`] says how two [`Json`] values differ, and [`table`] lays one out as rows. Both
//! serialize, or give lines that are safe for a terminal. With the feature `postgres`, two readings
//! of a server's statistics make a report.
//!
//! ```
//! use timewindow_diff::{Diff, Json};
//!
//! let old = Json::parse(r#"[{"status":"new","count":4},{"status":"paid","count":9}]"#)?;
//! let new = Json::parse(r#"[{"status":"paid","count":12},{"status":"new","count":4}]"#)?;
//! let lines = Vec::from_iter(Diff::new(old, new).lines());
//! assert_eq!(lines[0].to_string(), r#"~ .[status="paid"].count: 9 → 12 (+3)"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod decimal;
mod json;
mod omission;
mod paths;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod table;
mod text;

use serde::Serialize;
use timewindow_output::console::Line;

pub use self::decimal::Decimal;
pub use self::json::{Fields, Json};
pub use self::omission::{Omission, Reason};
use self::paths::Walk;
pub use self::paths::{Change, Edit};
pub use self::text::Hunk;

/// How two values differ.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Diff<'a> {
    /// Two strings, by line.
    Text {
        /// In their order.
        hunks: Vec<Hunk>,
    },
    /// Anything else, by path.
    Json {
        /// In the order of the new side, each level's removals first.
        changes: Vec<Change<'a>>,
        /// The queries that failed on a side.
        not_compared: Vec<Omission>,
    },
}

impl<'a> Diff<'a> {
    /// Compares them. The search for the smallest difference is given a second.
    pub fn new(old: Json<'a>, new: Json<'a>) -> Self {
        if let (Some(old), Some(new)) = (old.string(), new.string()) {
            let hunks = text::compare(&old, &new);
            return Self::Text { hunks };
        }
        // A whole output of `3.1` and then `3.10` is more likely a version than a quantity.
        if old.raw() != new.raw() && old.same(new) {
            let hunks = text::compare(old.raw(), new.raw());
            return Self::Text { hunks };
        }
        let mut walk = Walk::new(None);
        walk.values(Some(old), Some(new));
        Self::Json {
            changes: walk.changes,
            not_compared: Vec::new(),
        }
    }

    /// Compares objects in which `null`, in place of an array, is a query that failed.
    pub fn despite_failures(old: Json<'a>, new: Json<'a>) -> Self {
        let (Some(mut old), Some(new)) = (old.fields(), new.fields()) else {
            return Self::new(old, new);
        };
        let mut not_compared = Vec::new();
        for (name, before) in &mut old {
            let Some(&after) = new.get(name) else {
                continue;
            };
            let sides = [before.raw(), after.raw()];
            if sides.contains(&"null") && sides.iter().any(|side| side.starts_with('[')) {
                *before = after;
                not_compared.push(Omission::new(name, Reason::Failed));
            }
        }
        let mut walk = Walk::new(None);
        walk.fields(&old, &new);
        Self::Json {
            changes: walk.changes,
            not_compared,
        }
    }

    /// Whether nothing was found to differ.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text { hunks } => hunks.is_empty(),
            Self::Json { changes, .. } => changes.is_empty(),
        }
    }

    /// For people.
    pub fn lines(&self) -> Box<dyn Iterator<Item = Line> + '_> {
        match self {
            Self::Text { hunks } => Box::new(hunks.iter().flat_map(Hunk::show)),
            Self::Json {
                changes,
                not_compared,
            } => Box::new((changes.iter().map(Change::show)).chain(omission::show(not_compared))),
        }
    }
}
