//! Going easy on a source in trouble: the waits between attempts, and backing off after timeouts.

use std::num::NonZero;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::{Backoff, timestamp};

/// A source's `attempts` and `backoff`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retries {
    pub attempts: NonZero<u32>,
    /// `None` for the default, which gives way so that the attempts fit their slot.
    pub backoff: Option<Backoff>,
}

/// A source's timeouts since its last success.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timeouts {
    pub count: u32,
    /// When the last of them ended.
    pub ended: Timestamp,
}

impl Retries {
    pub(crate) const DEFAULT: Self = Self {
        attempts: NonZero::<u32>::MIN,
        backoff: None,
    };

    /// The wait after `made` attempts, if another is allowed and, taking as long as the last `took`,
    /// would end within the time that is `left` until the next slot.
    pub(crate) fn retry(self, made: u32, took: Duration, left: Duration) -> Option<Duration> {
        let more = self
            .attempts
            .get()
            .checked_sub(made)
            .filter(|it| *it != 0)?;
        let spare = left.checked_sub(took)?;
        let wait = match self.backoff {
            Some(backoff) => backoff.after(made),
            None => {
                let share = left.saturating_sub(took.saturating_mul(more)) / more.saturating_add(1);
                Backoff::default().after(made).min(share)
            }
        };
        Some(wait).filter(|wait| *wait < spare)
    }

    /// Until when slots are passed over, if they are at `now`. A clock that was set back ends it.
    pub(crate) fn holds_until(self, timeouts: Timeouts, now: Timestamp) -> Option<Timestamp> {
        let wait = self.backoff.unwrap_or_default().after(timeouts.count);
        let until = timestamp::add(timeouts.ended, wait);
        (timeouts.are_repeated() && (timeouts.ended..until).contains(&now)).then_some(until)
    }
}

impl Timeouts {
    /// Fewer may be a passing load, and a slot that is passed over is lost for good.
    const REPEATED: u32 = 3;

    pub(crate) fn are_repeated(self) -> bool {
        Self::REPEATED <= self.count
    }

    pub(crate) fn and_one(self, ended: Timestamp) -> Self {
        let count = self.count.saturating_add(1);
        Self { count, ended }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NANOSECOND: Duration = Duration::from_nanos(1);

    fn retries(attempts: u32, backoff: Option<u64>) -> Retries {
        Retries {
            attempts: NonZero::new(attempts).unwrap(),
            backoff: backoff.map(|it| Backoff::new(Duration::from_secs(it))),
        }
    }

    #[test]
    fn an_attempt_is_made_only_if_it_is_allowed_and_ends_before_the_next_slot() {
        let [took, wait, both] = [5, 20, 25].map(Duration::from_secs);
        let three = retries(3, Some(10));
        assert_eq!(three.retry(2, took, both + NANOSECOND), Some(wait));
        assert_eq!(three.retry(2, took, both), None);
        assert_eq!(three.retry(3, took, Duration::MAX), None);
        assert_eq!(Retries::DEFAULT.retry(1, took, Duration::MAX), None);
    }

    #[test]
    fn the_default_wait_shrinks_to_fit_the_attempts_into_a_short_slot() {
        let wait =
            |left| retries(3, None).retry(1, Duration::from_secs(1), Duration::from_secs(left));
        assert_eq!(wait(3600), Some(Duration::from_secs(30)));
        assert_eq!(wait(14), Some(Duration::from_secs(4)));
        assert_eq!(wait(1), None);
    }

    #[test]
    fn the_third_timeout_holds_slots_back_and_each_later_one_for_longer() {
        let ended = Timestamp::UNIX_EPOCH;
        let holds = |count, now| Retries::DEFAULT.holds_until(Timeouts { count, ended }, now);
        assert_eq!(holds(2, ended), None);
        for (count, minutes) in [(3, 2), (4, 4), (u32::MAX, 60)] {
            let until = ended + Duration::from_mins(minutes);
            assert_eq!(holds(count, until - NANOSECOND), Some(until));
            assert_eq!(holds(count, until), None);
            assert_eq!(holds(count, ended - NANOSECOND), None);
        }
        let timeouts = Timeouts { count: 9, ended };
        assert_eq!(retries(1, Some(0)).holds_until(timeouts, ended), None);
    }
}
