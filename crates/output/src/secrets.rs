//! Keeping secrets out of everything that leaves the process.
//!
//! [`Secrets`] lists what is secret in a URL, header or variable, and a [`Mask`] removes such a list
//! from text. One mask is process-wide, because output is: register a secret where it is first read.

mod guess;
mod list;
mod mask;
mod spelling;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde_json::Value;

pub use self::guess::sounds_secret;
pub use self::list::Secrets;
pub use self::mask::Mask;
use self::mask::cover;

/// What stands in for a secret.
pub const MASK: &str = "***";

/// Shorter values are not masked: they turn up in any text by chance, and the holes would spell them.
pub const SHORTEST: usize = 4;

/// A shorter value that only might be a secret is taken for a mere setting.
pub const SHORTEST_CREDENTIAL: usize = 8;

/// Masks each of `secrets` in all output from now on.
pub fn register_all(secrets: &Secrets) {
    Arc::make_mut(&mut registered()).extend(secrets, SHORTEST);
}

/// Masks `secret` in all output from now on.
pub fn register(secret: &str) {
    register_all(Secrets::default().add(secret));
}

/// Masks a [part of a URL](Secrets::add_url_part) in all output from now on.
pub fn register_url_part(part: &str) {
    register_all(Secrets::default().add_url_part(part));
}

/// Masks `user`'s [password](Secrets::add_password) in all output from now on.
pub fn register_password(user: &str, password: &str) {
    register_all(Secrets::default().add_password(user, password));
}

/// `text` without the registered secrets. Borrowed if it had none.
pub fn redact(text: &str) -> Cow<'_, str> {
    mask().apply(text)
}

/// Removes secrets from the text in one of our own documents. Its keys, numbers and times hold one
/// only by chance, and programs depend on them, so they stay.
pub(crate) fn redact_json(value: &mut Value) {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
        Value::String(text) => {
            if let Cow::Owned(masked) = redact(text)
                && text.parse::<Timestamp>().is_err()
            {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(redact_json),
        Value::Object(fields) => fields.values_mut().for_each(redact_json),
    }
}

/// Redacts a stream, however its secrets are split between chunks.
#[derive(Debug, Default)]
pub struct Redactor {
    /// The end of the last chunk, which could be the start of a secret.
    held: Vec<u8>,
    /// How much of `held` lies under a mask that was already returned.
    masked: usize,
}

impl Redactor {
    /// Takes the next chunk, and returns what is safe to pass on: at least every finished line.
    pub fn push<'a>(&mut self, chunk: &'a [u8]) -> Cow<'a, [u8]> {
        let mask = mask();
        let Some(longest_start) = mask.longest().checked_sub(1) else {
            return Cow::Borrowed(chunk);
        };
        // No secret spans lines, so whole lines need no copy.
        if self.held.is_empty() && chunk.ends_with(b"\n") {
            return match &mask.find(chunk, 0)[..] {
                [] => Cow::Borrowed(chunk),
                found => Cow::Owned(cover(chunk, found)),
            };
        }
        self.held.extend_from_slice(chunk);
        let undecided = self.held.len().saturating_sub(longest_start);
        let line_end = memchr::memrchr(b'\n', &self.held[undecided..]);
        Cow::Owned(self.release(&mask, line_end.map_or(undecided, |at| undecided + at + 1)))
    }

    /// Returns the rest, at the stream's true end. For a stream that was cut short, use
    /// [`finish_cut_short`](Self::finish_cut_short): its last bytes may be half a secret.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(&mask(), self.held.len())
    }

    /// Like [`finish`](Self::finish), but also masks an ending that could be the start of a secret.
    pub fn finish_cut_short(&mut self) -> Vec<u8> {
        let mask = mask();
        let Some(from) = (0..self.held.len()).find(|&from| mask.begins(&self.held[from..])) else {
            return self.finish();
        };
        let mut released = self.release(&mask, from);
        if self.masked == 0 {
            released.extend_from_slice(MASK.as_bytes());
        }
        *self = Self::default();
        released
    }

    fn release(&mut self, mask: &Mask, cut: usize) -> Vec<u8> {
        let mut found = mask.find(&self.held, self.masked);
        found.retain(|range| range.start < cut.max(self.masked));
        let rest = self.held.split_off(cut);
        let mut released = std::mem::replace(&mut self.held, rest);
        if !found.is_empty() {
            released = cover(&released, &found);
        }
        if self.masked != 0 {
            released.drain(..MASK.len());
        }
        self.masked = found
            .last()
            .map_or(0, |range| range.end.saturating_sub(cut));
        released
    }
}

fn mask() -> Arc<Mask> {
    Arc::clone(&registered())
}

fn registered() -> MutexGuard<'static, Arc<Mask>> {
    static REGISTERED: LazyLock<Mutex<Arc<Mask>>> = LazyLock::new(Mutex::default);
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_escaped() {
        register("p@ss/\"w0rd");
        register("sé same!~&+/🔑");
        for echoed in [
            "p@ss/\"w0rd",
            "p%40ss%2F%22w0rd",
            r#"p@ss/\"w0rd"#,
            r#"p@ss\/\"w0rd"#,
            "p%40ss%2f%22w0rd",
            "p%40ss/%22w0rd",
            "p@ss/&quot;w0rd",
            "sé same!~&amp;+/🔑",
            r"p@ss/\u0022w0rd",
            "s%C3%A9+same%21%7E%26%2B%2F%F0%9F%94%91",
            "s%c3%a9+same!%7e%26%2b%2f%f0%9f%94%91",
            "s%C3%A9%20same!~%26%2B%2F%F0%9F%94%91",
            r"s\u00e9 same!~&+/\ud83d\udd11",
            r"s\u00e9 same!~&+\/\ud83d\udd11",
            r"sé same!~\u0026+/🔑",
            r"s\u00E9 same!~\u0026\u002B/\uD83D\uDD11",
        ] {
            assert_eq!(redact(&format!("<{echoed}>")), "<***>");
        }
    }

    #[test]
    fn four_bytes_are_masked_and_three_are_not() {
        register("qz7");
        register("qz8!");
        assert_eq!(redact("qz7 qz8!"), "qz7 ***");
    }

    #[test]
    fn overlapping_secrets_leave_no_piece() {
        register("alpha-bravo");
        register("bravo-charlie");
        register("-bra");
        assert_eq!(redact("<alpha-bravo-charlie>"), "<***>");
    }

    #[test]
    fn a_stream_that_is_cut_short_keeps_its_words_and_no_start_of_a_secret() {
        register("hotel-india");
        for (stream, shown) in [
            ("got hotel-in", "got ***"),
            ("got hotel-india", "got ***"),
            ("50%", "50%"),
        ] {
            let mut redactor = Redactor::default();
            let mut seen = redactor.push(stream.as_bytes()).into_owned();
            seen.extend(redactor.finish_cut_short());
            assert_eq!(String::from_utf8(seen).unwrap(), shown);
        }
    }

    #[test]
    fn a_document_keeps_its_keys_numbers_and_times() {
        register("80417");
        let time = "2027-01-01T00:00:00.80417Z";
        let mut value = json!({ "80417": [804_170, "a80417", time, null] });
        redact_json(&mut value);
        assert_eq!(value, json!({ "80417": [804_170, "a***", time, null] }));
    }

    #[test]
    fn a_stream_is_masked_alike_wherever_it_is_split() {
        register("xyxyxy");
        register("delta-echo");
        let padding = ".".repeat(90);
        let stream = format!("a xyxyxyxyxy b\n{padding}delta-echo{padding}delta-ech\ndelta-echo");
        for size in 1..=stream.len() {
            let mut redactor = Redactor::default();
            let mut seen = Vec::new();
            for chunk in stream.as_bytes().chunks(size) {
                seen.extend_from_slice(&redactor.push(chunk));
            }
            seen.extend(redactor.finish());
            let expected = format!("a *** b\n{padding}***{padding}delta-ech\n***");
            assert_eq!(
                String::from_utf8(seen).unwrap(),
                expected,
                "chunks of {size}"
            );
        }
    }

    #[test]
    fn a_stream_holds_back_no_finished_line_and_no_endless_secret() {
        register("kkkk");
        let mut redactor = Redactor::default();
        assert_eq!(&*redactor.push(b"done\nkk"), b"done\n");
        let seen: Vec<u8> = (0..1000)
            .flat_map(|_| redactor.push(&[b'k'; 100]).into_owned())
            .collect();
        assert_eq!(seen, b"***");
        assert!(redactor.held.len() < 1000);
    }
}
