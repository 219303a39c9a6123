//! A delay that spreads load, and is the same after a restart.

use std::hash::Hasher;
use std::time::Duration;

use jiff::Timestamp;
use siphasher::sip128::{Hasher128, SipHasher13};

use crate::{Schedule, duration, timestamp};

/// Delays each slot of a schedule by an amount that is uniform in `[0, max)`.
///
/// The amount is a hash of a seed, a source's name and the slot. Keep the seed, and a restart
/// between a slot and its delayed instant neither loses nor repeats that slot. The default is no delay.
///
/// ```
/// use std::time::Duration;
/// use timewindow::{Jitter, Schedule};
///
/// let schedule: Schedule = "0 2 * * *".parse()?;
/// let jitter = Jitter::new(Duration::from_mins(5), &schedule)?;
/// let seed = 0x5eed;
///
/// let planned = jitter.next_after(&schedule, seed, "db", "2026-06-01T00:00Z".parse()?).unwrap();
/// assert_eq!(planned.slot, "2026-06-01T02:00Z".parse()?);
/// assert!(planned.at < "2026-06-01T02:05Z".parse()?);
///
/// // Restarted on the stroke of 02:00, it still waits for the same instant.
/// assert_eq!(jitter.next_after(&schedule, seed, "db", planned.slot), Some(planned));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Jitter {
    max: Duration,
}

/// A slot, and when to act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Jittered {
    /// The schedule's own firing.
    pub slot: Timestamp,
    /// The slot plus its delay. It is before the next slot.
    pub at: Timestamp,
}

/// A jitter longer than its schedule's shortest gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a jitter of {} is longer than the schedule's shortest gap; use at most {}",
    duration::format(*jitter), duration::format(*shortest_gap)
)]
#[non_exhaustive]
pub struct JitterTooLong {
    /// The jitter asked for.
    pub jitter: Duration,
    /// The longest that passes.
    pub shortest_gap: Duration,
}

impl Jitter {
    /// No delay.
    pub const NONE: Self = Self {
        max: Duration::ZERO,
    };

    /// A jitter of up to `max` for `schedule`.
    ///
    /// # Errors
    ///
    /// If `max` is longer than the schedule's shortest gap, clock changes aside.
    pub fn new(max: Duration, schedule: &Schedule) -> Result<Self, JitterTooLong> {
        let shortest_gap = schedule.nominal_gaps().shortest;
        if max <= shortest_gap {
            Ok(Self { max })
        } else {
            Err(JitterTooLong {
                jitter: max,
                shortest_gap,
            })
        }
    }

    /// The bound that every delay is under.
    pub const fn max(self) -> Duration {
        self.max
    }

    /// Delays `slot`. Where a clock change brings the next slot closer than `max`, the range shrinks to fit.
    pub fn apply(self, schedule: &Schedule, seed: u64, source: &str, slot: Timestamp) -> Jittered {
        let room = schedule
            .next_after(slot)
            .map_or(self.max, |next| timestamp::age(slot, next).min(self.max));
        // Running daemons rely on these exact bytes: a change would move a slot across an upgrade.
        let mut hasher = SipHasher13::new_with_keys(seed, 0);
        hasher.write(&slot.as_nanosecond().to_le_bytes());
        hasher.write(source.as_bytes());
        let delay = hasher
            .finish128()
            .as_u128()
            .checked_rem(room.as_nanos())
            .unwrap_or(0);
        Jittered {
            slot,
            at: timestamp::add(slot, Duration::from_nanos_u128(delay)),
        }
    }

    /// The first slot whose delayed instant is strictly after `after`. The slot itself may have passed.
    pub fn next_after(
        self,
        schedule: &Schedule,
        seed: u64,
        source: &str,
        after: Timestamp,
    ) -> Option<Jittered> {
        let apply = |slot| self.apply(schedule, seed, source, slot);
        let pending = schedule
            .last_at_or_before(after)
            .map(apply)
            .filter(|jittered| after < jittered.at);
        pending.or_else(|| schedule.next_after(after).map(apply))
    }

    /// The latest slot whose delayed instant is not after `at`.
    pub fn last_at_or_before(
        self,
        schedule: &Schedule,
        seed: u64,
        source: &str,
        at: Timestamp,
    ) -> Option<Jittered> {
        let slots = schedule
            .firings(crate::Window::new(Timestamp::MIN, at))
            .rev();
        slots
            .map(|slot| self.apply(schedule, seed, source, slot))
            .find(|jittered| jittered.at <= at)
    }
}
