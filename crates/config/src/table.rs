//! A table of keys: reading them, describing them, and noticing those that nobody asked for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::{Value as Json, json};
use timewindow_output::{secrets, text};
use toml::de::{DeTable, DeValue};

use crate::syntax::is_like_a_key;
use crate::{Checked, MAX_ENTRIES, Node, Place, Setting, Value};

/// A table in a config file.
pub struct Table<'a> {
    contents: Contents<'a>,
    place: Place,
    asked: Vec<&'static str>,
    /// Reported at the very end, when it is known which of them belong at the top of the file.
    unknown: &'a RefCell<Vec<Unknown>>,
}

enum Contents<'a> {
    Keys(&'a DeTable<'a>),
    /// A bare value that stands for a table with that one key.
    Shorthand(&'static str, Node<'a>),
    /// No file: each key that is asked for adds its schema.
    Schema(serde_json::Map<String, Json>),
}

/// The keys of one table that nobody asked for.
struct Unknown {
    keys: Vec<(String, Range<usize>)>,
    known: Vec<&'static str>,
}

const MOVE_UP: &str = "it applies to the whole file, so move it above the first [heading]";

impl<'a> Table<'a> {
    /// The setting at `key`. `help` describes it in the schema.
    pub fn get<T: Value>(&mut self, key: &'static str, help: &str) -> Setting<T> {
        self.get_as(key, help, T::schema)
    }

    /// The setting at `key`, which is one of the words in `choices`, in any letter case.
    pub fn choice<T: Clone>(
        &mut self,
        key: &'static str,
        help: &str,
        choices: &[(&str, T)],
    ) -> Setting<T> {
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>();
        self.get_as(key, help, || json!({ "enum": words() }))
            .and_then(|typed: String, place| {
                let same = |word: &str| {
                    word.replace('_', "-")
                        .eq_ignore_ascii_case(&typed.replace('_', "-"))
                };
                let found = choices.iter().find(|(word, _)| same(word));
                found.map(|(_, choice)| choice.clone()).ok_or_else(|| {
                    place.report(
                        format_args!("`{key}` cannot be `{typed}`"),
                        suggest(&typed, &words()),
                    )
                })
            })
    }

    /// Reads the table at `key` with `read`, if there is one.
    pub fn table<T>(
        &mut self,
        key: &'static str,
        help: &str,
        read: impl Fn(&mut Table) -> Checked<T>,
    ) -> Checked<Option<T>> {
        let place = self.place.clone();
        let Some(node) = self.node(key, help, || Self::describe(&place, &read)) else {
            return Ok(None);
        };
        let (node, wanted) = (
            node.hidden(),
            format!("a table, as under a [{key}] heading"),
        );
        let keys = node.value.as_table().ok_or_else(|| node.expected(wanted))?;
        let mut table = Table::new(Contents::Keys(keys), node.place, self.unknown);
        table.read(read).map(Some)
    }

    /// Reads each named table under `key` with `read`, in the file's order. With a `shorthand`, an
    /// entry that is a bare value stands for a table with only that key.
    pub fn entries<T>(
        &mut self,
        key: &'static str,
        help: &str,
        shorthand: Option<&'static str>,
        read: impl FnMut(&str, &mut Table) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        self.each_entry(key, help, shorthand, read)?
            .into_iter()
            .collect()
    }

    /// Like [`entries`](Self::entries), but keeps the usable ones when others are not, for checks
    /// that span entries.
    pub fn each_entry<T>(
        &mut self,
        key: &'static str,
        help: &str,
        shorthand: Option<&'static str>,
        mut read: impl FnMut(&str, &mut Table) -> Checked<T>,
    ) -> Checked<Vec<Checked<T>>> {
        let place = self.place.clone();
        let schema = || {
            let mut entry = Self::describe(&place, |table| read("", table));
            if let Some(short) = shorthand {
                entry = json!({ "anyOf": [entry["properties"][short], entry] });
            }
            json!({ "type": "object", "additionalProperties": entry })
        };
        let Some(node) = self.node(key, help, schema) else {
            return Ok(Vec::new());
        };
        let entries = node.entries(&format!("a table, as under a [{key}] heading"))?;
        if MAX_ENTRIES < entries.len() {
            let cause = format_args!(
                "there are {} {key}, over the limit of {MAX_ENTRIES}",
                entries.len()
            );
            return Err(node
                .place
                .hidden()
                .report(cause, "split them between several files"));
        }
        let read_entry = |(name, node): (&str, Node<'a>)| {
            let place = node.place.hidden();
            let contents = match (node.value, shorthand) {
                (DeValue::Table(keys), _) => Contents::Keys(keys),
                // A key that was added at the end of the file lands here, and may hold a secret.
                _ if self.asked.contains(&name) => {
                    return Err(place.report(format_args!("unknown key `{name}`"), MOVE_UP));
                }
                (_, Some(_)) if !name.contains('/') && secrets::sounds_secret(name) => {
                    let remedy = "set a secret in the environment, not in this file";
                    return Err(place.report(format_args!("unknown key `{name}`"), remedy));
                }
                (_, Some(short)) => Contents::Shorthand(short, node),
                (_, None) => {
                    let wanted = format_args!("a table, as under a [{key}.{name}] heading");
                    return Err(node.hidden().expected(wanted));
                }
            };
            Table::new(contents, place, self.unknown).read(|table| read(name, table))
        };
        Ok(entries.map(read_entry).collect())
    }

    /// The table's name in the file; for the top level, the file itself.
    pub fn place(&self) -> Place {
        self.place.clone()
    }

    /// A digest of the value of each key that it has, and has been asked for. Layout does not count.
    pub fn digests(&self) -> BTreeMap<&'static str, u64> {
        let Contents::Keys(keys) = self.contents else {
            return BTreeMap::new();
        };
        let digests = keys.iter().filter_map(|(key, value)| {
            let key = self.asked.iter().find(|it| **it == key.get_ref())?;
            Some((*key, digest(value.get_ref())))
        });
        digests.collect()
    }

    /// Whether it has been asked for `key`.
    pub fn knows(&self, key: &str) -> bool {
        self.asked.contains(&key)
    }

    pub(crate) fn read_root<T>(
        keys: &DeTable,
        file: &Place,
        read: impl FnOnce(&mut Table) -> Checked<T>,
    ) -> Checked<T> {
        let unknown = RefCell::default();
        let mut root = Table::new(Contents::Keys(keys), file.clone(), &unknown);
        let config = root.read(read);
        for Unknown { keys, known } in unknown.take() {
            for (key, span) in keys {
                let remedy = fmt::from_fn(|f| {
                    if root.asked.contains(&key.as_str()) {
                        f.write_str(MOVE_UP)
                    } else {
                        f.write_str(&suggest(&key, &known))
                    }
                });
                if is_like_a_key(&key) {
                    file.key(span)
                        .report(format_args!("unknown key `{key}`"), remedy);
                } else {
                    file.key(span.start..span.start)
                        .report("this line has an unknown key", remedy);
                }
            }
        }
        config
    }

    pub(crate) fn describe<T>(place: &Place, read: impl FnOnce(&mut Table) -> Checked<T>) -> Json {
        let (contents, unknown) = (Contents::Schema(serde_json::Map::new()), RefCell::default());
        let mut table = Table::new(contents, place.clone(), &unknown);
        // With no values it may well fail; only its questions matter.
        let _ = read(&mut table);
        let properties = match table.contents {
            Contents::Schema(properties) => properties,
            Contents::Keys(_) | Contents::Shorthand(..) => serde_json::Map::new(),
        };
        json!({ "type": "object", "properties": properties, "additionalProperties": false })
    }

    fn new(contents: Contents<'a>, place: Place, unknown: &'a RefCell<Vec<Unknown>>) -> Self {
        Self {
            contents,
            place,
            asked: Vec::new(),
            unknown,
        }
    }

    fn read<T>(&mut self, read: impl FnOnce(&mut Table) -> Checked<T>) -> Checked<T> {
        let config = read(self);
        if let Contents::Keys(keys) = self.contents {
            let unknown = keys
                .keys()
                .filter(|key| !self.asked.contains(&key.get_ref().as_ref()));
            let keys = Vec::from_iter(unknown.map(|key| (key.get_ref().to_string(), key.span())));
            if !keys.is_empty() {
                let known = self.asked.clone();
                self.unknown.borrow_mut().push(Unknown { keys, known });
            }
        }
        config
    }

    fn get_as<T: Value>(
        &mut self,
        key: &'static str,
        help: &str,
        schema: impl FnOnce() -> Json,
    ) -> Setting<T> {
        match self.node(key, help, schema) {
            Some(node) => Setting::read(key, &node),
            None => Setting {
                key,
                value: Ok(None),
                place: self.place(),
            },
        }
    }

    fn node(
        &mut self,
        key: &'static str,
        help: &str,
        schema: impl FnOnce() -> Json,
    ) -> Option<Node<'a>> {
        self.asked.push(key);
        match &mut self.contents {
            Contents::Keys(keys) => {
                let (name, value) = keys.get_key_value(key)?;
                Some(Node::new(value, &self.place.key(name.span())))
            }
            Contents::Shorthand(short, node) => (*short == key).then(|| node.clone()),
            Contents::Schema(properties) => {
                let mut described = json!({ "description": help });
                merge(&mut described, schema());
                properties.insert(key.to_owned(), described);
                None
            }
        }
    }
}

/// Adds the fields of one JSON object to another.
pub(crate) fn merge(into: &mut Json, from: Json) {
    if let (Json::Object(into), Json::Object(from)) = (into, from) {
        into.extend(from);
    }
}

fn digest(value: &DeValue) -> u64 {
    let hasher = &mut DefaultHasher::new();
    match value {
        DeValue::String(text) => text.hash(hasher),
        DeValue::Array(items) => items
            .iter()
            .for_each(|it| digest(it.get_ref()).hash(hasher)),
        DeValue::Table(keys) => {
            let keys = keys
                .iter()
                .map(|(key, it)| (key.get_ref(), digest(it.get_ref())));
            BTreeMap::from_iter(keys).hash(hasher);
        }
        other => format!("{other:?}").hash(hasher),
    }
    hasher.finish()
}

fn suggest(typed: &str, known: &[&str]) -> String {
    const COMPARED_BYTES: usize = 100;
    let typed = &typed[..typed.floor_char_boundary(COMPARED_BYTES)];
    match text::closest(typed, known.iter().copied()) {
        Some(word) => format!("did you mean `{word}`?"),
        None => format!("use one of `{}`", known.join("`, `")),
    }
}
