//! A view of JSON that opens one level at a time. A tree would round large numbers.

use std::borrow::Cow;
use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::decimal::Decimal;

/// A valid JSON value. It displays and serializes as it was written.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json<'a>(#[serde(borrow)] &'a RawValue);

/// An object's fields, in their order. Of those with one name, the last counts.
pub type Fields<'a> = IndexMap<Cow<'a, str>, Json<'a>>;

impl<'a> Json<'a> {
    /// `null`.
    pub const NULL: Self = Self(RawValue::NULL);

    /// Checks `text`, however deeply it nests.
    ///
    /// # Errors
    /// When it is not JSON.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// As it was written.
    pub fn raw(self) -> &'a str {
        self.0.get()
    }

    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.raw() == "null"
    }

    /// What it says, if it is a string. One with half a surrogate pair keeps its escapes.
    pub fn string(self) -> Option<Cow<'a, str>> {
        let inside = self.raw().strip_prefix('"')?.strip_suffix('"')?;
        let decoded = inside.contains('\\').then(|| self.read::<String>('"'));
        Some(decoded.flatten().map_or(inside.into(), Cow::Owned))
    }

    /// As a table shows it: a string without its quotes, and nothing for `null`.
    pub fn cell(self) -> Cow<'a, str> {
        let other = if self.is_null() { "" } else { self.raw() };
        self.string().unwrap_or(other.into())
    }

    /// Its items, if it is an array.
    pub fn items(self) -> Option<Vec<Self>> {
        self.read('[')
    }

    /// Its fields, if it is an object.
    pub fn fields(self) -> Option<Fields<'a>> {
        let object = Some(self.raw()).filter(|raw| raw.starts_with('{'))?;
        let mut parser = serde_json::Deserializer::from_str(object);
        parser.deserialize_map(Object).ok()
    }

    /// One field, if it is an object that has it.
    pub fn get(self, name: &str) -> Option<Self> {
        self.fields()?.get(name).copied()
    }

    /// Its items' fields, if it is an array of objects.
    pub fn rows(self) -> Option<Vec<Fields<'a>>> {
        self.items()?.into_iter().map(Self::fields).collect()
    }

    pub(crate) fn number(self) -> Option<Decimal> {
        Decimal::parse(self.raw())
    }

    /// Whether the two are written alike, or are spellings of one number or string.
    pub(crate) fn same(self, other: Self) -> bool {
        self.raw() == other.raw()
            || self.minus(other).is_some_and(Decimal::is_zero)
            || self.string().is_some_and(|it| Some(it) == other.string())
    }

    pub(crate) fn minus(self, other: Self) -> Option<Decimal> {
        self.number()?.minus(other.number()?)
    }

    fn read<T: Deserialize<'a>>(self, opening: char) -> Option<T> {
        let raw = Some(self.raw()).filter(|raw| raw.starts_with(opening))?;
        serde_json::from_str(raw).ok()
    }
}

impl Display for Json<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.raw())
    }
}

struct Object;

impl<'a> Visitor<'a> for Object {
    type Value = Fields<'a>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Fields::new();
        while let Some((name, value)) = map.next_entry::<Json<'a>, _>()? {
            fields.insert(name.cell(), value);
        }
        Ok(fields)
    }
}
