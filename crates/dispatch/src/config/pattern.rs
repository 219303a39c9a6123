//! Text with `${VAR}`, `{slot}` and `{previous_slot}` in it, each escaped for where it lands.

use std::fmt;

use jiff::Timestamp;
use jiff::fmt::strtime;
use timewindow::Zone;
use timewindow_config::{Part, Template, Unset};
use timewindow_output::env;
use timewindow_output::secrets::{self, Secrets};

use super::syntax::Syntax;

/// What stands for a time in a [sketch](Pattern::sketch).
pub(super) const ANY_TIME: &str = "${}";

/// In a URL, each is escaped in the light of all the text before it.
const MOST_VALUES: usize = 1000;

/// A URL, header value or body. `Debug` never quotes it.
#[derive(Clone, Default)]
pub(super) struct Pattern(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Text(String),
    Variable(String),
    /// With its strftime format.
    Time(Which, Option<String>),
}

#[derive(Clone, Copy)]
enum Which {
    Slot,
    PreviousSlot,
}

/// The times that one call is about.
pub(crate) struct Times<'a> {
    pub(crate) slot: Timestamp,
    /// It takes a search to find, and few routes ask.
    pub(crate) previous_slot: &'a dyn Fn() -> Timestamp,
    pub(crate) zone: &'a Zone,
}

impl Times<'static> {
    /// For trying a pattern out.
    pub(crate) const SAMPLE: Self = Self {
        slot: Timestamp::UNIX_EPOCH,
        previous_slot: &|| Timestamp::UNIX_EPOCH,
        zone: &Zone::utc(),
    };
}

impl Pattern {
    /// No error quotes `text`, which may hold a secret.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        Self::of(&Template::parse(text).ok_or(
            "a `${` here does not name a variable; write `${NAME}`, or `$${` for the characters themselves",
        )?)
    }

    pub(super) fn of(template: &Template) -> Result<Self, &'static str> {
        let mut pattern = Self::default();
        for part in template.parts() {
            match part {
                Part::Text(text) => pattern.push_placeholders(text)?,
                Part::Variable(name) => pattern.0.push(Piece::Variable(name.clone())),
            }
        }
        let values = (pattern.0.iter()).filter(|piece| !matches!(piece, Piece::Text(_)));
        if MOST_VALUES < values.count() {
            return Err("this text has over 1,000 variables and placeholders; use fewer");
        }
        Ok(pattern)
    }

    /// Adds `text` as it is.
    pub(super) fn push(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.0.push(Piece::Text(text.to_owned())),
        }
    }

    /// Adds `other` as a JSON string.
    pub(super) fn push_quoted(&mut self, other: Self) {
        self.push("\"");
        for piece in other.0 {
            match piece {
                Piece::Text(text) => self.push(&Syntax::Json.escape(&text, "")),
                value => self.0.push(value),
            }
        }
        self.push("\"");
    }

    /// The text to send.
    pub(super) fn render(&self, syntax: Syntax, times: &Times) -> Result<String, Unset> {
        self.fill(syntax, times, env::var)
    }

    /// What it comes to whatever the variables hold, for checks that need none of them.
    pub(super) fn sample(&self, syntax: Syntax) -> String {
        let filled = self.fill(syntax, &Times::SAMPLE, |_| Some("x".to_owned()));
        filled.unwrap_or_default()
    }

    /// With `${NAME}` for each variable, and [`ANY_TIME`] for each time.
    pub(super) fn sketch(&self) -> String {
        String::from_iter(self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Variable(name) => format!("${{{name}}}"),
            Piece::Time(..) => ANY_TIME.to_owned(),
        }))
    }

    /// What its variables hold.
    pub(super) fn values(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Variable(name) => env::var(name),
            _ => None,
        })
    }

    fn fill(
        &self,
        syntax: Syntax,
        times: &Times,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<String, Unset> {
        let mut filled = String::new();
        for piece in &self.0 {
            let value = match piece {
                Piece::Text(text) => {
                    filled.push_str(text);
                    continue;
                }
                Piece::Variable(name) => variable(name).ok_or_else(|| Unset(name.clone()))?,
                // The format was tried when it was read.
                Piece::Time(which, format) => {
                    times.write(*which, format.as_deref()).unwrap_or_default()
                }
            };
            filled.push_str(&syntax.escape(&value, &filled));
        }
        Ok(filled)
    }

    /// Other braces stand for themselves, so JSON needs no escapes. `{{slot}}` stands for `{slot}`.
    fn push_placeholders(&mut self, mut text: &str) -> Result<(), &'static str> {
        while let Some((before, after)) = text.split_once('{') {
            self.push(before);
            if let Some((inside, rest)) = after.strip_prefix('{').and_then(placeholder)
                && let Some(rest) = rest.strip_prefix('}')
            {
                self.push(&format!("{{{inside}}}"));
                text = rest;
            } else if let Some((inside, rest)) = placeholder(after) {
                self.0.push(Piece::time(inside)?);
                text = rest;
            } else if after.starts_with("slot:%") || after.starts_with("previous_slot:%") {
                return Err("a placeholder here has no end; close it with `}`");
            } else {
                self.push("{");
                text = after;
            }
        }
        self.push(text);
        Ok(())
    }
}

/// Adds the long `values` to `found`, however they are sent: an app has many ways to quote a request,
/// and its answers are shown and stored.
pub(super) fn list_secrets(values: impl Iterator<Item = String>, found: &mut Secrets) {
    for value in values.filter(|value| secrets::SHORTEST_CREDENTIAL <= value.len()) {
        found.add_url_part(&value);
        for syntax in [Syntax::Url, Syntax::Json, Syntax::Xml] {
            found.add(&syntax.escape(&value, "/"));
        }
    }
}

/// Splits what follows a `{` at its `}`, if that is a placeholder or a misspelling of one.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let (inside, rest) = text.split_at(text.find(['{', '}'])?);
    let name = inside.split(':').next()?;
    let is_word = name
        .bytes()
        .all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
    (is_word && name.to_ascii_lowercase().contains("slot"))
        .then_some((inside, rest.strip_prefix('}')?))
}

impl Piece {
    fn time(inside: &str) -> Result<Self, &'static str> {
        let (name, format) = match inside.split_once(':') {
            Some((name, format)) => (name, Some(format)),
            None => (inside, None),
        };
        let which = match name {
            "slot" => Which::Slot,
            "previous_slot" => Which::PreviousSlot,
            _ => {
                return Err(
                    "there is no such placeholder; write `{slot}` or `{previous_slot}`, or double the braces to send them",
                );
            }
        };
        if format.is_some_and(|format| !format.contains('%'))
            || Times::SAMPLE.write(which, format).is_none()
        {
            return Err(
                "a placeholder's format is not strftime; write it as in `{slot:%F}`, or double the braces to send them",
            );
        }
        Ok(Self::Time(which, format.map(str::to_owned)))
    }
}

impl Times<'_> {
    fn write(&self, which: Which, format: Option<&str>) -> Option<String> {
        let time = match which {
            Which::Slot => self.slot,
            Which::PreviousSlot => (self.previous_slot)(),
        };
        match format {
            Some(format) => strtime::format(format, &self.zone.local(time)).ok(),
            None => Some(time.to_string()),
        }
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::syntax::split_origin;
    use super::*;

    #[test]
    fn only_a_placeholder_is_replaced() {
        for (text, sent) in [
            ("{slot:%F}{previous_slot:%Y}", Some("1970-01-011970")),
            (r#"{"a":{"b":{slot:%s}}}"#, Some(r#"{"a":{"b":0}}"#)),
            (
                "{{slot}} {{slots:x}} $${slot}",
                Some("{slot} {slots:x} ${slot}"),
            ),
            (
                "{} {a} { slot } {{a}} {slot",
                Some("{} {a} { slot } {{a}} {slot"),
            ),
            ("{previousSlot}", None),
            ("{slot:}", None),
            ("{slot:YYYY}", None),
            ("{slot:%!}", None),
            ("{slot:%F", None),
        ] {
            let pattern = Pattern::parse(text).ok();
            let sample = pattern.map(|pattern| pattern.sample(Syntax::Plain));
            assert_eq!(sample.as_deref(), sent, "{text}");
        }
    }

    #[test]
    fn a_text_may_have_a_thousand_values() {
        assert!(Pattern::parse(&"${A}{slot}".repeat(500)).is_ok());
        assert!(Pattern::parse(&"{slot}".repeat(1001)).is_err());
    }

    proptest! {
        #[test]
        fn no_text_panics(text in r"(\{|\}|\$|slot|\{slot:%|previous_|:|%|[-_0^#.]|[0-9]{1,4}|[a-zA-Z]|://|\?|.){0,24}") {
            if let Ok(pattern) = Pattern::parse(&text) {
                pattern.sample(Syntax::Url);
                split_origin(&pattern.sketch());
            }
        }

        #[test]
        fn a_value_comes_back_whole_from_json_and_from_a_query(value in "(?s).* .*") {
            let fill = |text, syntax| {
                Pattern::parse(text).ok()?.fill(syntax, &Times::SAMPLE, |_| Some(value.clone())).ok()
            };
            let json = fill(r#""${A}""#, Syntax::Json).and_then(|json| serde_json::from_str(&json).ok());
            prop_assert_eq!(json, Some(value.clone()));
            let url = fill("https://a.test/?a=${A}", Syntax::Url).and_then(|url| timewindow_http::Url::parse(&url).ok());
            let pairs = url.map(|url| Vec::from_iter(url.query_pairs().into_owned()));
            prop_assert_eq!(pairs, Some(vec![("a".to_owned(), value)]));
        }
    }
}
