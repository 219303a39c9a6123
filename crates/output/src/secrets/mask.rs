//! Finding a list of secrets in text, and covering them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;
use std::{fmt, iter};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind, packed};

use super::spelling::spellings;
use super::{MASK, Secrets};

/// Removes a list of secrets from text: as they are, and escaped for a URL, JSON or HTML.
///
/// ```
/// use timewindow_output::secrets::{Mask, Secrets};
///
/// let mask = Mask::new(Secrets::default().add("open sesame").add("1234"), 8);
/// assert_eq!(mask.apply("?q=open%20sesame&n=1234"), "?q=***&n=1234");
/// ```
#[derive(Clone, Default)]
pub struct Mask {
    forms: BTreeSet<Vec<u8>>,
    longest: usize,
    /// Built on first use, so that adding many secrets costs one build.
    searchers: OnceLock<Vec<Searcher>>,
}

impl Mask {
    /// Masks those of `secrets` that have at least `shortest` bytes.
    pub fn new(secrets: &Secrets, shortest: usize) -> Self {
        let mut mask = Self::default();
        mask.extend(secrets, shortest);
        mask
    }

    /// Also masks those of `secrets` that have at least `shortest` bytes.
    pub fn extend(&mut self, secrets: &Secrets, shortest: usize) {
        for line in secrets.lines().filter(|line| shortest <= line.len()) {
            for form in spellings(line) {
                let length = form.len();
                if self.forms.insert(form.into()) {
                    self.longest = self.longest.max(length);
                    self.searchers.take();
                }
            }
        }
    }

    /// Whether it would change no text.
    pub fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    /// Whether `bytes` hold one of the secrets.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.searchers()
            .iter()
            .any(|searcher| searcher.find(bytes, 0).is_some())
    }

    /// `text` without the secrets. Borrowed if it had none.
    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.find(text.as_bytes(), 0)[..] {
            [] => text.into(),
            found => String::from_utf8_lossy(&cover(text.as_bytes(), found))
                .into_owned()
                .into(),
        }
    }

    /// The most bytes that one secret can take.
    pub(super) fn longest(&self) -> usize {
        self.longest
    }

    /// Whether a secret begins with `start`.
    pub(super) fn begins(&self, start: &[u8]) -> bool {
        let next = self.forms.range(start.to_vec()..).next();
        next.is_some_and(|form| form.starts_with(start))
    }

    /// The ranges to cover, in order, counting the first `masked` bytes as one. Overlapping secrets
    /// merge, so that masking one leaves no piece of another.
    pub(super) fn find(&self, bytes: &[u8], masked: usize) -> Vec<Range<usize>> {
        let mut ranges = Vec::from_iter((masked != 0).then_some(0..masked));
        for searcher in self.searchers() {
            let from = |start| searcher.find(bytes, start);
            ranges.extend(iter::successors(from(0), |last| from(last.start + 1)));
        }
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        ranges
    }

    /// A vector search takes up to 64 patterns. A few such passes are quicker than one without them.
    fn searchers(&self) -> &[Searcher] {
        const GROUP: usize = 64;
        const MOST_PASSES: usize = 4;
        self.searchers.get_or_init(|| {
            let group = if self.forms.len() <= GROUP * MOST_PASSES {
                GROUP
            } else {
                usize::MAX
            };
            let forms = Vec::from_iter(self.forms.iter().map(Vec::as_slice));
            forms.chunks(group).map(Searcher::new).collect()
        })
    }
}

/// Finds the leftmost of some patterns, and of those that start there the longest.
#[derive(Clone)]
enum Searcher {
    /// Asked for by name. Left to choose, the automaton stops at each first or rarest letter of the
    /// patterns if there are few such letters, as among tokens of one kind, and logs are full of them.
    Vector(packed::Searcher),
    /// For more patterns, or another processor.
    Automaton(AhoCorasick),
}

impl Searcher {
    fn new(patterns: &[&[u8]]) -> Self {
        let mut vector = packed::Config::new()
            .match_kind(packed::MatchKind::LeftmostLongest)
            .builder();
        let automaton = || {
            let built = AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(patterns);
            Self::Automaton(built.expect(
                "secrets come from the environment and size-limited files, far below the limit",
            ))
        };
        vector
            .extend(patterns)
            .build()
            .map_or_else(automaton, Self::Vector)
    }

    fn find(&self, bytes: &[u8], from: usize) -> Option<Range<usize>> {
        let found = match self {
            Self::Vector(searcher) => searcher.find_in(bytes, (from..bytes.len()).into()),
            Self::Automaton(searcher) => searcher.find(Input::new(bytes).range(from..)),
        };
        Some(found?.range())
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mask").finish_non_exhaustive()
    }
}

/// `bytes`, with [`MASK`] in place of each of `ranges`.
pub(super) fn cover(bytes: &[u8], ranges: &[Range<usize>]) -> Vec<u8> {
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
    use super::*;

    #[test]
    fn any_number_of_secrets_is_masked_with_overlaps_between_them() {
        for count in [0, 62, 63, 254, 255, 1000] {
            let others = Vec::from_iter((0..count).map(|number| format!("m-{number}-m")));
            let mut secrets = Secrets::default();
            secrets
                .add("alpha-zulu")
                .add("zulu-tango")
                .add(&others.join("\n"));
            let text = format!("<alpha-zulu-tango>{}", others.concat());
            assert_eq!(
                Mask::new(&secrets, 4).apply(&text),
                format!("<***>{}", MASK.repeat(count))
            );
        }
    }
}
