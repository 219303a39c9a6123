//! JSON, compared by path. Rows are matched by their key, and other items by their order.

use std::time::Instant;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use similar::{Algorithm, DiffTag};
use timewindow_output::console::Line;

use crate::decimal::Decimal;
use crate::json::{Fields, Json};
use crate::text::{PATIENCE, signed};

/// One value that differs.
#[derive(Debug, Serialize)]
pub struct Change<'a> {
    /// Such as `.users`, `.tags[2]` or `.orders[status="new"].count`.
    pub path: String,
    /// What became of it.
    #[serde(flatten)]
    pub edit: Edit<'a>,
}

/// What became of a value.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Edit<'a> {
    /// Only the new side has it.
    Added {
        /// What it is.
        to: Json<'a>,
    },
    /// Only the old side has it.
    Removed {
        /// What it was.
        from: Json<'a>,
    },
    /// The sides differ.
    Changed {
        /// What it was.
        from: Json<'a>,
        /// What it is.
        to: Json<'a>,
        /// `to - from`, for numbers.
        #[serde(skip_serializing_if = "Option::is_none")]
        delta: Option<Decimal>,
    },
}

/// Each level reads its text again, so anything deeper is compared whole.
const DEEPEST: usize = 32;
/// A name or key is repeated in every path below it.
const LONGEST_STEP: usize = 256;
/// A key is sought among this many columns.
const KEY_COLUMNS: usize = 8;

/// Gathers the changes below a path.
pub(crate) struct Walk<'a> {
    pub changes: Vec<Change<'a>>,
    path: Vec<String>,
    deadline: Instant,
}

impl<'a> Walk<'a> {
    /// Starts at the top, or at its `field`.
    pub(crate) fn new(field: Option<&str>) -> Self {
        Self {
            changes: Vec::new(),
            path: Vec::from_iter(field.map(field_step)),
            deadline: Instant::now() + PATIENCE,
        }
    }

    pub(crate) fn values(&mut self, old: Option<Json<'a>>, new: Option<Json<'a>>) {
        let Some(edit) = Edit::between(old, new) else {
            return;
        };
        if let Edit::Changed { from, to, .. } = edit
            && self.path.len() < DEEPEST
        {
            if let (Some(old), Some(new)) = (from.fields(), to.fields()) {
                return self.fields(&old, &new);
            }
            if let (Some(old), Some(new)) = (from.items(), to.items()) {
                return self.items(&old, &new, &["id"]);
            }
        }
        let path = self.path.concat();
        let path = format!(".{}", path.strip_prefix('.').unwrap_or(&path));
        self.changes.push(Change { path, edit });
    }

    pub(crate) fn fields(&mut self, old: &Fields<'a>, new: &Fields<'a>) {
        self.by_name(old, new, field_step);
    }

    /// `key` is tried before any other.
    pub(crate) fn items(&mut self, old: &[Json<'a>], new: &[Json<'a>], key: &[&str]) {
        match keyed(old, new, key) {
            Some([old, new]) => self.by_name(&old, &new, |key| format!("[{key}]")),
            None if are_same_rows(old, new) => {}
            None => self.by_order(old, new),
        }
    }

    fn by_name(&mut self, old: &Fields<'a>, new: &Fields<'a>, step: fn(&str) -> String) {
        let removed = old.keys().filter(|name| !new.contains_key(*name));
        for name in removed.chain(new.keys()) {
            self.enter(step(name), old.get(name), new.get(name));
        }
    }

    /// An item that was removed has its old index, and any other its new one.
    fn by_order(&mut self, old: &[Json<'a>], new: &[Json<'a>]) {
        let [before, after] = [old, new].map(|side| Vec::from_iter(side.iter().map(|it| it.raw())));
        let deadline = Some(self.deadline);
        for step in
            similar::capture_diff_slices_deadline(Algorithm::Myers, &before, &after, deadline)
        {
            let (tag, mut from, mut to) = step.as_tag_tuple();
            while tag != DiffTag::Equal
                && let (from, to) = (from.next(), to.next())
                && let Some(index) = to.or(from)
            {
                let (old, new) = (
                    from.and_then(|at| old.get(at)),
                    to.and_then(|at| new.get(at)),
                );
                self.enter(format!("[{index}]"), old, new);
            }
        }
    }

    fn enter(&mut self, step: String, old: Option<&Json<'a>>, new: Option<&Json<'a>>) {
        self.path.push(step);
        self.values(old.copied(), new.copied());
        self.path.pop();
    }
}

fn field_step(name: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match &name[..name.floor_char_boundary(LONGEST_STEP)] {
        start if start != name => format!(".{}…", Value::from(start)),
        _ if name.chars().all(is_word) && name.starts_with(|c: char| !c.is_ascii_digit()) => {
            format!(".{name}")
        }
        _ => format!(".{}", Value::from(name)),
    }
}

/// Both sides' rows by their key, if they are rows and have one. It is the first of these that tells
/// each side's rows apart: `key`; the leading text columns; the leading columns, short of the last.
fn keyed<'a>(old: &[Json<'a>], new: &[Json<'a>], key: &[&str]) -> Option<[Fields<'a>; 2]> {
    // Rows are opened one at a time: open, they take ten times their size.
    let rows = || old.iter().chain(new);
    let first = rows().next()?.fields()?;
    let keyed = |key: &[&str]| Some([by_key(old, key)?, by_key(new, key)?]);
    if let Some(sides) = keyed(key) {
        return Some(sides);
    }
    let columns = Vec::from_iter(first.keys().map(|name| &**name).take(KEY_COLUMNS));
    let mut others = columns.clone();
    for row in rows() {
        let row = row.fields()?;
        others.retain(|name| row.get(*name).and_then(|it| it.string()).is_none());
    }
    let texts = Vec::from_iter(columns.iter().copied().filter(|it| !others.contains(it)));

    // A query's only row is the same row, whatever it says.
    let most = |count: usize| {
        if old.len() == 1 && new.len() == 1 {
            0
        } else {
            count
        }
    };
    let leading_texts = (1..=most(texts.len())).map(|count| &texts[..count]);
    let leading = (1..most(columns.len())).map(|count| &columns[..count]);
    leading_texts.chain(leading).find_map(keyed)
}

/// A query may give its rows in any order.
fn are_same_rows(old: &[Json<'_>], new: &[Json<'_>]) -> bool {
    let [old, new] = [old, new].map(|side| {
        let mut rows = Vec::from_iter(side.iter().map(|row| row.raw()));
        rows.sort_unstable();
        rows
    });
    old == new && old.iter().all(|row| row.starts_with('{'))
}

fn by_key<'a>(rows: &[Json<'a>], key: &[&str]) -> Option<Fields<'a>> {
    let mut keyed = IndexMap::new();
    for row in rows {
        let fields = row.fields()?;
        let part = |name: &&str| Some(format!("{name}={}", fields.get(*name)?));
        let label = key.iter().map(part).collect::<Option<Vec<_>>>()?.join(",");
        if LONGEST_STEP < label.len() || keyed.insert(label.into(), *row).is_some() {
            return None;
        }
    }
    Some(keyed)
}

impl<'a> Edit<'a> {
    /// `None` if they are the same.
    pub(crate) fn between(old: Option<Json<'a>>, new: Option<Json<'a>>) -> Option<Self> {
        match (old, new) {
            (Some(from), Some(to)) => (!from.same(to)).then(|| Self::Changed {
                from,
                to,
                delta: to.minus(from),
            }),
            (Some(from), None) => Some(Self::Removed { from }),
            (None, to) => to.map(|to| Self::Added { to }),
        }
    }
}

impl Change<'_> {
    pub(crate) fn show(&self) -> Line {
        let path = &self.path;
        match self.edit {
            Edit::Added { to } => signed("+", &format!(" {path}: {to}")),
            Edit::Removed { from } => signed("-", &format!(" {path}: {from}")),
            Edit::Changed { from, to, delta } => {
                let delta = delta.map(|it| format!(" ({it:+})")).unwrap_or_default();
                signed("~", &format!(" {path}: {from} → {to}{delta}"))
            }
        }
    }
}
