//! The Redis keys by which a job is its own clock.

use super::Stamp;

/// The names of a section's keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Keys {
    /// In the order in which they are tried.
    pub(crate) freshness: Vec<String>,
    pub(crate) canonical: Option<String>,
    pub(crate) completion: Option<String>,
    /// A run may succeed and publish nothing.
    pub(crate) may_be_quiet: bool,
}

/// What those keys held when the tick began. `None` for one that is not in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Published {
    pub(crate) clock: Option<Stamp>,
    /// Which of the [clocks](Keys::clocks) that came from.
    pub(crate) source: usize,
    /// Only beside a `freshness_key`; otherwise the canonical key is the clock.
    pub(crate) canonical: Option<Stamp>,
    pub(crate) completion: Option<Stamp>,
}

impl Keys {
    /// The keys that may say how old the data is, in the order in which they are tried.
    pub(crate) fn clocks(&self) -> &[String] {
        match &self.freshness[..] {
            [] => self.canonical.as_slice(),
            keys => keys,
        }
    }

    /// The first of those.
    pub(crate) fn clock(&self) -> Option<&str> {
        self.clocks().first().map(String::as_str)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        let all = self.freshness.iter().chain(&self.canonical);
        all.chain(&self.completion).any(|own| own == key)
    }

    /// The key that stands for the set: the clock, if there is one. `None` if there are no keys.
    pub(crate) fn main(&self) -> Option<&str> {
        self.clock().or(self.completion.as_deref())
    }
}

impl Published {
    /// Of the `clocks`, the first with a time counts; else the first that exists, to be blamed.
    pub(crate) fn new(
        clocks: impl Iterator<Item = Stamp>,
        canonical: Option<Stamp>,
        completion: Option<Stamp>,
    ) -> Self {
        let best = clocks
            .enumerate()
            .min_by_key(|(_, stamp)| (stamp.time().is_none(), *stamp == Stamp::Missing));
        Self {
            clock: best.map(|(_, stamp)| stamp),
            source: best.map_or(0, |(source, _)| source),
            canonical,
            completion,
        }
    }
}
