//! Escaping a value for where it lands.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/').remove(b':').remove(b'@');
const AS_PARAMETERS: &AsciiSet = &IN_QUERY.remove(b'=').remove(b'&');

/// Where a pattern's values land.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Plain,
    Url,
    Form,
    /// Within a string.
    Json,
    Xml,
}

impl Syntax {
    /// That of a body with this `Content-Type`.
    pub(super) fn of_content(content_type: &str) -> Self {
        let media = content_type.split(';').next().unwrap_or_default();
        let kind = media.rsplit(['/', '+']).next().unwrap_or_default();
        match &*kind.trim().to_ascii_lowercase() {
            "json" | "x-ndjson" => Self::Json,
            "x-www-form-urlencoded" => Self::Form,
            "xml" | "html" => Self::Xml,
            _ => Self::Plain,
        }
    }

    /// `value`, as it must be written after the text `before`.
    pub(super) fn escape<'a>(self, value: &'a str, before: &str) -> Cow<'a, str> {
        match self {
            Self::Url if is_percent_encoded(value) => value.into(),
            Self::Url if before.contains('?') => match before.ends_with(['?', '&']) {
                true => utf8_percent_encode(value, AS_PARAMETERS).into(),
                false => Self::Form.escape(value, before),
            },
            // It is the host, or the whole URL.
            Self::Url if split_origin(before).1.is_empty() => value.into(),
            Self::Url => utf8_percent_encode(value, IN_PATH).into(),
            Self::Form => utf8_percent_encode(value, IN_QUERY).into(),
            Self::Json => {
                let quoted = serde_json::Value::from(value).to_string();
                quoted[1..quoted.len() - 1].to_owned().into()
            }
            Self::Xml => (value.replace('&', "&amp;").replace('<', "&lt;"))
                .replace('>', "&gt;")
                .replace('"', "&quot;")
                .replace('\'', "&#39;")
                .into(),
            Self::Plain => value.into(),
        }
    }
}

/// Splits a URL, or the start of one, where its path or query begins.
pub(super) fn split_origin(url: &str) -> (&str, &str) {
    let first = url.find(['/', '?']).unwrap_or(url.len());
    let host = match url[..first].ends_with(':') && url[first..].starts_with("//") {
        true => first + 2,
        false => first,
    };
    url.split_at(
        url[host..]
            .find(['/', '?'])
            .map_or(url.len(), |end| host + end),
    )
}

/// Whether `value` has escapes, and nothing that still needs one. Encoding it again would change it.
fn is_percent_encoded(value: &str) -> bool {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"%-._~!*'()/:@,+".contains(&byte);
    let is_escape = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2;
    value.contains('%') && value.bytes().all(is_safe) && value.split('%').skip(1).all(is_escape)
}
