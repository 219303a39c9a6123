//! How long a job's latest runs took, against its timeout.

use std::time::Duration;

use crate::Job;
use crate::timeline::Mark;

pub(crate) struct Durations {
    /// Oldest first.
    pub(crate) bars: Vec<(Duration, Mark)>,
    pub(crate) median: Duration,
    pub(crate) longest: Duration,
    timeout: Duration,
}

impl Durations {
    /// Of the `latest` runs. `None` if none has ended.
    pub(crate) fn of(job: &Job, latest: usize) -> Option<Self> {
        let runs = job.runs.iter();
        let bars = runs.filter_map(|run| Some((run.duration()?, Mark::of(run.outcome))));
        let mut bars = Vec::from_iter(bars.take(latest));
        bars.reverse();
        let mut sorted = Vec::from_iter(bars.iter().map(|(took, _)| *took));
        sorted.sort();
        Some(Self {
            median: *sorted.get(sorted.len() / 2)?,
            longest: sorted.pop()?,
            bars,
            timeout: job.spec.timeout,
        })
    }

    /// How much of the timeout the longest took.
    pub(crate) fn percent(&self) -> u128 {
        (self.longest.as_millis() * 100)
            .checked_div(self.timeout.as_millis())
            .unwrap_or(0)
    }

    /// Whether the chart reaches up to the timeout. Far below it, all bars would be flat.
    pub(crate) fn shows_timeout(&self) -> bool {
        20 <= self.percent()
    }

    /// The height of a bar, in a chart that is 40 high.
    pub(crate) fn height(&self, took: &Duration) -> u128 {
        let top = if self.shows_timeout() {
            self.timeout
        } else {
            self.longest.saturating_mul(2)
        };
        (took.as_millis() * 40 / top.as_millis().max(1)).clamp(2, 40)
    }
}
