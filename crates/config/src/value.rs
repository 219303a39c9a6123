//! The kinds of value that a key can hold.

use std::fmt::Display;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Number, Value as Json, json};
use timewindow::{Schedule, Zone, duration};
use toml::Spanned;
use toml::de::DeValue;

use super::{Checked, Place, Reported};

/// A type that can be read from a config file.
pub trait Value: Sized {
    /// Whether problems must not quote the value.
    const SECRET: bool = false;

    /// Reads it, or reports why not.
    fn read(node: &Node) -> Checked<Self>;

    /// Its JSON Schema.
    fn schema() -> Json;
}

/// A value as it was written.
#[derive(Clone)]
pub struct Node<'a> {
    pub(super) value: &'a DeValue<'a>,
    pub(super) place: Place,
}

/// Text exactly as written: not trimmed, and possibly empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verbatim(pub String);

/// One value, or a list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OneOrMany<T>(pub Vec<T>);

/// A table of names and values, in the file's order. Problems never quote its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map<T>(pub Vec<(String, T)>);

impl<'a> Node<'a> {
    /// Where it stands.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Its value, if it is `true` or `false`, quoted or not.
    pub fn as_bool(&self) -> Option<bool> {
        self.value.as_bool().or_else(|| {
            self.value
                .as_str()?
                .trim()
                .to_ascii_lowercase()
                .parse()
                .ok()
        })
    }

    /// Its trimmed text, if it is a string, or its digits, if it is a number.
    pub fn as_word(&self) -> Option<String> {
        match self.value {
            DeValue::String(text) => Some(text.trim().to_owned()),
            DeValue::Integer(number) => Some(number.to_string()),
            DeValue::Float(number) => Some(number.to_string()),
            _ => None,
        }
    }

    /// Reports that it should have been `wanted`.
    pub fn expected(&self, wanted: impl Display) -> Reported {
        // A table or list in the wrong place may hold anything.
        let compound = self.value.is_table() || self.value.is_array();
        let place = if compound {
            self.place.hidden()
        } else {
            self.place.clone()
        };
        place.report(
            format_args!("this {} cannot be used here", self.value.type_str()),
            format_args!("write {wanted}"),
        )
    }

    /// The value of the key at `parent`, or an item of the list there.
    pub(super) fn new(value: &'a Spanned<DeValue<'a>>, parent: &Place) -> Self {
        Self {
            value: value.get_ref(),
            place: parent.value(value.span()),
        }
    }

    pub(super) fn for_type<T: Value>(&self) -> Self {
        if T::SECRET {
            self.hidden()
        } else {
            self.clone()
        }
    }

    /// This value, which problems will not quote.
    pub(super) fn hidden(&self) -> Self {
        Self {
            value: self.value,
            place: self.place.hidden(),
        }
    }

    pub(super) fn entries(
        &self,
        wanted: &str,
    ) -> Checked<impl ExactSizeIterator<Item = (&'a str, Self)> + use<'a, '_>> {
        let table = self
            .value
            .as_table()
            .ok_or_else(|| self.hidden().expected(wanted))?;
        Ok(table.iter().map(|(name, value)| {
            (
                &**name.get_ref(),
                Self::new(value, &self.place.key(name.span())),
            )
        }))
    }
}

impl Value for Verbatim {
    fn read(node: &Node) -> Checked<Self> {
        match node.value {
            DeValue::String(text) if text.contains('\0') => Err(node
                .place
                .report("this text holds a NUL character", "remove it")),
            DeValue::String(text) => Ok(Self(text.to_string())),
            _ => Err(node.expected("text in quotes")),
        }
    }

    fn schema() -> Json {
        json!({ "type": "string" })
    }
}

/// Trimmed, and never empty.
impl Value for String {
    fn read(node: &Node) -> Checked<Self> {
        match Verbatim::read(node)?.0.trim() {
            "" => Err(node
                .place
                .report("this value is empty", "fill it in, or remove it")),
            text => Ok(text.to_owned()),
        }
    }

    fn schema() -> Json {
        json!({ "type": "string", "minLength": 1 })
    }
}

impl Value for bool {
    fn read(node: &Node) -> Checked<Self> {
        node.as_bool()
            .ok_or_else(|| node.expected("`true` or `false`"))
    }

    fn schema() -> Json {
        json!({ "type": "boolean" })
    }
}

impl Value for NonZero<u32> {
    fn read(node: &Node) -> Checked<Self> {
        let number = node.as_word().and_then(|word| word.parse().ok());
        number.ok_or_else(|| node.expected(format_args!("a whole number from 1 to {}", u32::MAX)))
    }

    fn schema() -> Json {
        json!({ "type": "integer", "minimum": 1 })
    }
}

impl Value for Duration {
    fn read(node: &Node) -> Checked<Self> {
        let word = node
            .as_word()
            .ok_or_else(|| node.expected("a duration in quotes, such as \"90s\""))?;
        duration::parse(&word).map_err(|error| node.place.report_error(error))
    }

    fn schema() -> Json {
        json!({ "anyOf": [{ "type": "string" }, { "const": 0 }], "examples": ["90s", "1h30m", "2d"] })
    }
}

impl Value for Zone {
    fn read(node: &Node) -> Checked<Self> {
        Self::named(&String::read(node)?).map_err(|error| node.place.report_error(error))
    }

    fn schema() -> Json {
        json!({ "type": "string", "examples": ["UTC", "Europe/Berlin"] })
    }
}

/// Starts at the config file's folder.
impl Value for PathBuf {
    fn read(node: &Node) -> Checked<Self> {
        Ok(node.place.folder().join(String::read(node)?))
    }

    fn schema() -> Json {
        String::schema()
    }
}

impl<T: Value> Value for Vec<T> {
    const SECRET: bool = T::SECRET;

    fn read(node: &Node) -> Checked<Self> {
        let items = node
            .value
            .as_array()
            .ok_or_else(|| node.expected("a list in [brackets]"))?;
        every(
            items
                .iter()
                .map(|item| T::read(&Node::new(item, &node.place).for_type::<T>())),
        )
    }

    fn schema() -> Json {
        json!({ "type": "array", "items": T::schema() })
    }
}

impl<T: Value> Value for OneOrMany<T> {
    const SECRET: bool = T::SECRET;

    fn read(node: &Node) -> Checked<Self> {
        if node.value.is_array() {
            Vec::read(node)
        } else {
            T::read(node).map(|one| vec![one])
        }
        .map(Self)
    }

    fn schema() -> Json {
        json!({ "anyOf": [T::schema(), Vec::<T>::schema()] })
    }
}

impl<T: Value> Value for Map<T> {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        let entries = node.entries("a table, such as { NAME = \"value\" }")?;
        every(entries.map(|(name, node)| Ok((name.to_owned(), T::read(&node.for_type::<Self>())?))))
            .map(Self)
    }

    fn schema() -> Json {
        json!({ "type": "object", "additionalProperties": T::schema() })
    }
}

/// Any value. A date or time becomes text.
impl Value for Json {
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        let number = match node.value {
            DeValue::String(text) => return Ok(text.as_ref().into()),
            DeValue::Boolean(flag) => return Ok((*flag).into()),
            DeValue::Datetime(time) => return Ok(time.to_string().into()),
            DeValue::Array(_) => return Vec::read(node).map(Self::Array),
            DeValue::Table(_) => return Map::<Self>::read(node).map(|map| Self::from_iter(map.0)),
            DeValue::Integer(whole) => i64::from_str_radix(whole.as_str(), whole.radix())
                .ok()
                .map(Into::into),
            DeValue::Float(real) => (real.as_str().parse().ok()).and_then(Number::from_f64),
        };
        (number.map(Self::Number)).ok_or_else(|| node.expected("a finite number that fits 64 bits"))
    }

    fn schema() -> Json {
        json!({})
    }
}

/// Keeps the place of a value, for a problem that shows only later.
impl<T: Value> Value for (T, Place) {
    const SECRET: bool = T::SECRET;

    fn read(node: &Node) -> Checked<Self> {
        Ok((T::read(node)?, node.place.clone()))
    }

    fn schema() -> Json {
        T::schema()
    }
}

/// Parses the `expression` that stands at `place`, and notes there any step that is uneven.
pub fn schedule(expression: &str, zone: &Zone, place: &Place) -> Checked<Schedule> {
    let schedule = Schedule::parse(expression, zone).map_err(|error| place.report_error(error))?;
    for step in schedule.uneven_steps() {
        place.note(step);
    }
    Ok(schedule)
}

/// Unlike `collect`, goes on after a failure, so that each item's problem is reported.
pub fn every<T>(items: impl Iterator<Item = Checked<T>>) -> Checked<Vec<T>> {
    Vec::from_iter(items).into_iter().collect()
}
