//! How long a section takes, and whether its timeout suits that.

use std::time::Duration;

use timewindow::Budget;

use super::Note;

/// A section's recent durations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timing {
    pub(crate) runs: usize,
    /// The median; of an even number, the longer of the middle two.
    pub(crate) typical: Duration,
    pub(crate) slowest: Duration,
}

/// Timeouts that people write, in seconds. Past the last, whole hours.
const ROUND: [u64; 12] = [10, 20, 30, 60, 90, 120, 180, 300, 600, 900, 1200, 1800];

impl Timing {
    /// Fewer runs than this say too little of the slowest.
    const ENOUGH_RUNS: usize = 5;

    /// `None` if no run is on record.
    pub(crate) fn of(note: &Note) -> Option<Self> {
        let mut sorted =
            Vec::from_iter(note.durations_ms.iter().copied().map(Duration::from_millis));
        sorted.sort_unstable();
        Some(Self {
            runs: sorted.len(),
            slowest: *sorted.last()?,
            typical: sorted[sorted.len() / 2],
        })
    }

    /// A better timeout, if `declared` is far off: about three times the slowest run.
    ///
    /// One that is far too long is worth lowering because admission is by timeout, so it gets the
    /// section deferred with time to spare.
    pub(crate) fn suggestion(self, declared: Duration, budget: Option<Budget>) -> Option<Duration> {
        let wanted = self.slowest.saturating_mul(3);
        let round = ROUND
            .into_iter()
            .map(Duration::from_secs)
            .find(|&round| wanted <= round);
        let hours = u64::try_from(
            wanted
                .as_nanos()
                .div_ceil(Duration::from_hours(1).as_nanos()),
        );
        let round = round.unwrap_or(Duration::from_secs(
            hours.unwrap_or(u64::MAX).saturating_mul(3600),
        ));
        let fitting = budget
            .and_then(Budget::largest_timeout)
            .map_or(round, |largest| round.min(largest));

        let far_too_long = round.saturating_mul(3) < declared;
        let too_tight =
            declared.saturating_mul(4) < self.slowest.saturating_mul(5) && declared < fitting;
        (Self::ENOUGH_RUNS <= self.runs && (far_too_long || too_tight)).then_some(fitting)
    }
}
