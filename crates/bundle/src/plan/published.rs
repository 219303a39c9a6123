//! The Redis keys by which a job is its own clock, and the times written in them.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use timewindow::timestamp;

/// The names of a section's keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Keys {
    pub(crate) freshness: Option<String>,
    pub(crate) canonical: Option<String>,
    pub(crate) completion: Option<String>,
}

/// What those keys held when the tick began. `None` for one that is not in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Published {
    pub(crate) clock: Option<Stamp>,
    /// Only beside a `freshness_key`; otherwise the canonical key is the clock.
    pub(crate) canonical: Option<Stamp>,
    pub(crate) completion: Option<Stamp>,
}

/// What one key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stamp {
    Missing,
    /// It exists, and no time was read from it.
    Untimed,
    At(Timestamp),
}

impl Keys {
    /// The key that says how old the data is.
    pub(crate) fn clock(&self) -> Option<&str> {
        self.freshness.as_deref().or(self.canonical.as_deref())
    }

    /// The key that stands for the set: the clock, if there is one. `None` if there are no keys.
    pub(crate) fn main(&self) -> Option<&str> {
        self.clock().or(self.completion.as_deref())
    }
}

impl Stamp {
    /// Reads `fetchedAt`, under `_seed` or at the top level, or a bare timestamp.
    pub(crate) fn parse(value: &[u8]) -> Self {
        let text = String::from_utf8_lossy(value);
        let text = text.trim_start_matches('\u{feff}').trim();
        // Some clients encode whatever they are given as JSON, even if it is JSON already.
        let text = unquoted(text);
        let at = fetched_at(&text).or_else(|| timestamp::parse(&text).ok());
        at.map_or(Self::Untimed, Self::At)
    }

    pub(crate) fn time(self) -> Option<Timestamp> {
        match self {
            Self::At(at) => Some(at),
            Self::Missing | Self::Untimed => None,
        }
    }
}

/// Borrows the two fields, so that a large payload beside them is only skipped over.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow, rename = "fetchedAt")]
    fetched_at: Option<&'a RawValue>,
    #[serde(borrow, rename = "_seed")]
    seed: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    fn parse(json: &'a str) -> Option<Self> {
        // Serde would also fill the fields from an array.
        json.starts_with('{')
            .then(|| serde_json::from_str(json).ok())?
    }

    fn time(&self) -> Option<Timestamp> {
        let written = unquoted(self.fetched_at?.get());
        match written.parse::<f64>() {
            Ok(millis) if millis.is_finite() => Timestamp::from_millisecond(millis as i64).ok(),
            _ => timestamp::parse(&written).ok(),
        }
    }
}

fn fetched_at(json: &str) -> Option<Timestamp> {
    let top = Envelope::parse(json)?;
    let seed = top
        .seed
        .and_then(|seed| Envelope::parse(seed.get())?.time());
    seed.or_else(|| top.time())
}

fn unquoted(text: &str) -> std::borrow::Cow<'_, str> {
    serde_json::from_str::<String>(text).map_or(text.into(), |inner| inner.trim().to_owned().into())
}
