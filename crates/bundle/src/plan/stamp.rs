//! Reading the time that a job wrote in a key.

use std::borrow::Cow;
use std::fmt;

use jiff::Timestamp;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use timewindow::timestamp;

/// What one key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stamp {
    Missing,
    /// It exists, and no time was read from it.
    Untimed,
    At(Timestamp),
}

impl Stamp {
    /// Reads `fetchedAt`, under `_seed` or at the top level, or a bare timestamp.
    pub(crate) fn parse(value: &[u8]) -> Self {
        let text = String::from_utf8_lossy(value);
        let text = text.trim_start_matches('\u{feff}').trim();
        // Some clients encode whatever they are given as JSON, even if it is JSON already.
        let text = unquoted(text);
        let at = Envelope::parse(&text)
            .and_then(|top| top.best_time())
            .or_else(|| timestamp::parse(&text).ok());
        at.map_or(Self::Untimed, Self::At)
    }

    /// Reads `fetchedAt` from the two ends of a value that is too large to fetch.
    pub(crate) fn parse_ends(start: &[u8], end: &[u8]) -> Self {
        // The cut may fall inside an escape, of which the longest is a pair of `\uXXXX`.
        const LONGEST_ESCAPE: usize = 12;
        let [start, end] = [start, end].map(String::from_utf8_lossy);
        let (mut start, mut end) = (
            Cow::from(start.trim_start_matches('\u{feff}').trim_start()),
            end,
        );
        if start.starts_with('"') {
            let decoded = |json: String| serde_json::from_str::<String>(&json).ok();
            let mut heads = start
                .char_indices()
                .rev()
                .take(LONGEST_ESCAPE)
                .map(|(at, _)| &start[..at]);
            start = heads
                .find_map(|head| decoded(format!("{head}\"")))
                .unwrap_or_default()
                .into();
            let mut tails = end
                .char_indices()
                .take(LONGEST_ESCAPE)
                .map(|(at, _)| &end[at..]);
            end = tails
                .find_map(|tail| decoded(format!("\"{tail}")))
                .unwrap_or_default()
                .into();
        }
        let (first, _) = Envelope::parse_start(&start);
        // A field is at the top level if the rest of the value, from there, closes one object.
        let mut fields = Vec::from_iter(
            ["\"_seed\"", "\"fetchedAt\""]
                .iter()
                .flat_map(|name| end.match_indices(name)),
        );
        fields.sort_unstable();
        let mut closings = fields.iter().map(|(at, _)| format!("{{{}", &end[*at..]));
        let closing = closings
            .find(|json| Envelope::parse(json).is_some())
            .unwrap_or_default();
        let last = Envelope::parse(&closing).unwrap_or_default();
        let whole = Envelope {
            fetched_at: first.fetched_at.or(last.fetched_at),
            seed: first.seed.or(last.seed),
        };
        whole.best_time().map_or(Self::Untimed, Self::At)
    }

    pub(crate) fn time(self) -> Option<Timestamp> {
        match self {
            Self::At(at) => Some(at),
            Self::Missing | Self::Untimed => None,
        }
    }
}

/// Borrows the two fields, so that a large payload beside them is only skipped over.
#[derive(Default)]
struct Envelope<'a> {
    fetched_at: Option<&'a RawValue>,
    seed: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    fn parse(json: &'a str) -> Option<Self> {
        let (envelope, is_whole) = Self::parse_start(json);
        is_whole.then_some(envelope)
    }

    /// The fields before any cut or fault, and whether there was none.
    fn parse_start(json: &'a str) -> (Self, bool) {
        let (mut envelope, mut reader) =
            (Self::default(), serde_json::Deserializer::from_str(json));
        let is_whole = reader.deserialize_map(&mut envelope).is_ok() && reader.end().is_ok();
        (envelope, is_whole)
    }

    fn best_time(&self) -> Option<Timestamp> {
        let seed = self
            .seed
            .and_then(|seed| Envelope::parse(seed.get())?.time());
        seed.or_else(|| self.time())
    }

    fn time(&self) -> Option<Timestamp> {
        let written = unquoted(self.fetched_at?.get());
        match written.parse::<f64>() {
            Ok(millis) if millis.is_finite() => Timestamp::from_millisecond(millis as i64).ok(),
            _ => timestamp::parse(&written).ok(),
        }
    }
}

impl<'a> Visitor<'a> for &mut Envelope<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "fetchedAt" => self.fetched_at = fields.next_value()?,
                "_seed" => self.seed = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

fn unquoted(text: &str) -> Cow<'_, str> {
    serde_json::from_str::<String>(text).map_or(text.into(), |inner| inner.trim().to_owned().into())
}
