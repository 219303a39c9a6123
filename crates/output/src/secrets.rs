//! Keeping secrets out of everything that leaves the process.
//!
//! Register a secret where it is first read. The register is process-wide because output is.

mod guess;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind, packed};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

pub use self::guess::sounds_secret;
use crate::env;

/// What stands in for a secret.
pub const MASK: &str = "***";

/// Shorter values are not masked: they turn up in any text by chance, and the holes would spell them.
pub const SHORTEST: usize = 4;

/// A shorter value that only might be a secret is taken for a mere setting.
pub const SHORTEST_CREDENTIAL: usize = 8;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Masks `secret` from now on: as it is, percent-encoded and JSON-escaped.
pub fn register(secret: &str) {
    if guess::is_common_knowledge(secret) {
        return register_inside_urls(secret);
    }
    let mut register = the_register();
    // Line by line, so that a stream need never hold back a finished line.
    for line in secret
        .lines()
        .map(str::trim)
        .filter(|line| SHORTEST <= line.len())
    {
        let quoted = Value::from(line).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let in_url = utf8_percent_encode(line, ESCAPED_IN_URLS).to_string();
        for form in [
            line.to_owned(),
            in_json.to_owned(),
            in_json.replace('/', "\\/"),
            in_url,
        ] {
            if register.forms.insert(form) {
                register.matcher = None;
            }
        }
    }
}

/// Masks a part of a URL, such as its password: as written, and decoded.
pub fn register_url_part(part: &str) {
    register(part);
    register(&percent_decode_str(part).decode_utf8_lossy());
}

/// Masks `user`'s password. One that repeats the name is masked only inside a URL: elsewhere that
/// word is the user or its database, and the holes would give the password away.
pub fn register_password(user: &str, password: &str) {
    if user == password {
        register_inside_urls(password);
    } else {
        register_url_part(password);
    }
}

/// Masks what is secret in a variable that is handed to a child: the password, if it is a URL, and
/// all of it if its name says so and it is too long to be a mere setting.
pub fn register_variable(name: &str, value: &str) {
    register_password_in(value);
    if sounds_secret(name) && SHORTEST_CREDENTIAL <= value.len() {
        register(value);
    }
}

/// `text` without its secrets.
pub fn redact(text: &str) -> Cow<'_, str> {
    match redact_bytes(text.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

/// `bytes` without their secrets. Borrowed if they had none.
fn redact_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    let found = matcher()
        .map(|matcher| find(&matcher, bytes, 0))
        .unwrap_or_default();
    if found.is_empty() {
        Cow::Borrowed(bytes)
    } else {
        Cow::Owned(mask(bytes, &found))
    }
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
        let Some(matcher) = matcher() else {
            return Cow::Borrowed(chunk);
        };
        self.held.extend_from_slice(chunk);
        let undecided = self
            .held
            .len()
            .saturating_sub(matcher.every.max_pattern_len() - 1);
        let line_end = memchr::memrchr(b'\n', &self.held[undecided..]);
        Cow::Owned(self.release(
            &matcher,
            line_end.map_or(undecided, |at| undecided + at + 1),
        ))
    }

    /// Returns the rest, at the stream's true end. For a stream that was cut short, use
    /// [`finish_cut_short`](Self::finish_cut_short): its last bytes may be half a secret.
    pub fn finish(&mut self) -> Vec<u8> {
        matcher()
            .map(|matcher| self.release(&matcher, self.held.len()))
            .unwrap_or_default()
    }

    /// Like [`finish`](Self::finish), but also masks an ending that could be the start of a secret.
    pub fn finish_cut_short(&mut self) -> Vec<u8> {
        let starts_a_secret = |&from: &usize| {
            let ending = &self.held[from..];
            the_register()
                .forms
                .iter()
                .any(|form| form.as_bytes().starts_with(ending))
        };
        let from = (0..self.held.len()).find(starts_a_secret);
        let Some((from, matcher)) = from.zip(matcher()) else {
            return self.finish();
        };
        let mut released = self.release(&matcher, from);
        if self.masked == 0 {
            released.extend_from_slice(MASK.as_bytes());
        }
        *self = Self::default();
        released
    }

    fn release(&mut self, matcher: &Matcher, cut: usize) -> Vec<u8> {
        let mut found = find(matcher, &self.held, self.masked);
        found.retain(|range| range.start < cut.max(self.masked));
        let mut released = mask(&self.held[..cut], &found);
        if self.masked != 0 {
            released.drain(..MASK.len());
        }
        self.masked = found
            .last()
            .map_or(0, |range| range.end.saturating_sub(cut));
        self.held.drain(..cut);
        released
    }
}

/// The variables that are secret whether or not this command uses them: a child may print them.
pub fn register_environment() {
    let names = [
        "COLLECTD_TOKEN",
        "CRON_SECRET",
        "GITHUB_TOKEN",
        "KV_REST_API_TOKEN",
        "PGPASSWORD",
        "UPSTASH_REDIS_REST_TOKEN",
    ];
    names
        .into_iter()
        .filter_map(env::var)
        .for_each(|secret| register(&secret));
    env::var("TIMEWINDOW_STATE").inspect(|state| register_password_in(state));
}

/// Masks the password of `url`, even if the rest of it is malformed.
pub fn register_password_in(url: &str) {
    let parsed = url::Url::parse(url).ok().filter(url::Url::has_host);
    let credentials = match &parsed {
        Some(parsed) => Some(parsed.username()).zip(parsed.password()),
        None => url
            .split_once("://")
            .and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':')),
    };
    if let Some((user, password)) = credentials {
        register_password(user, password);
        // As it is sent over HTTP, and so as a server echoes it.
        let basic = Vec::from_iter(percent_decode_str(&format!("{user}:{password}")));
        register(&BASE64_STANDARD.encode(basic));
    }
}

fn register_inside_urls(password: &str) {
    register(&format!(":{password}@"));
}

struct Register {
    forms: BTreeSet<String>,
    /// Built on first use, so that registering many secrets costs one build.
    matcher: Option<Arc<Matcher>>,
}

fn the_register() -> MutexGuard<'static, Register> {
    static REGISTER: Mutex<Register> = Mutex::new(Register {
        forms: BTreeSet::new(),
        matcher: None,
    });
    REGISTER.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Matcher {
    every: AhoCorasick,
    /// Cannot find overlapping secrets, but uses vector instructions. Not every machine has one.
    quick: Option<packed::Searcher>,
}

impl Matcher {
    fn is_match(&self, bytes: &[u8]) -> bool {
        self.quick.as_ref().map_or_else(
            || self.every.is_match(bytes),
            |quick| quick.find(bytes).is_some(),
        )
    }
}

fn matcher() -> Option<Arc<Matcher>> {
    let mut register = the_register();
    if register.matcher.is_none() && !register.forms.is_empty() {
        let every = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(&register.forms)
            .expect(
                "secrets come from the environment and size-limited files, far below the limit",
            );
        let quick = packed::Searcher::new(&register.forms);
        register.matcher = Some(Arc::new(Matcher { every, quick }));
    }
    register.matcher.clone()
}

/// The ranges to mask, in order, counting the first `masked` bytes as one. Overlapping secrets
/// merge, so that masking one leaves no piece of another.
fn find(matcher: &Matcher, bytes: &[u8], masked: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::from_iter((masked != 0).then_some(0..masked));
    // The plain search is much the faster, and nearly all text has no secret.
    if matcher.is_match(bytes) {
        for found in matcher.every.find_overlapping_iter(bytes) {
            let mut range = found.range();
            while let Some(earlier) = ranges.pop_if(|earlier| range.start < earlier.end) {
                range = earlier.start.min(range.start)..earlier.end.max(range.end);
            }
            ranges.push(range);
        }
    }
    ranges
}

fn mask(bytes: &[u8], ranges: &[Range<usize>]) -> Vec<u8> {
    let mut masked = Vec::with_capacity(bytes.len());
    let mut from = 0;
    for range in ranges {
        masked.extend_from_slice(bytes.get(from..range.start).unwrap_or_default());
        masked.extend_from_slice(MASK.as_bytes());
        from = range.end;
    }
    masked.extend_from_slice(bytes.get(from..).unwrap_or_default());
    masked
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_escaped() {
        register("p@ss/\"w0rd");
        for echoed in [
            "p@ss/\"w0rd",
            "p%40ss%2F%22w0rd",
            r#"p@ss/\"w0rd"#,
            r#"p@ss\/\"w0rd"#,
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
