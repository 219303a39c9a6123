//! A schedule's firings, as they happen.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use timewindow::{Schedule, Window};

use crate::Clock;

/// Wakes at each firing of a [`Schedule`].
///
/// - It does not tick at start, and a restart never re-phases it.
/// - After a suspend, a step forward or slow work it ticks once, for the latest slot, and counts
///   those that it [missed](Tick::missed).
/// - After a step back it follows the new clock, passing over slots that it has already given.
///
/// ```no_run
/// use timewindow::{Schedule, Zone};
/// use timewindow_clock::Ticker;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let mut ticker = Ticker::new(Schedule::parse("0 2 * * *", &Zone::named("Europe/Berlin")?)?);
/// while let Some(tick) = ticker.tick().await {
///     println!("backing up for {}", tick.slot);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Ticker {
    schedule: Schedule,
    clock: Clock,
    /// The clock's last reading. Every firing up to it is dealt with.
    seen: Timestamp,
    /// The latest unbroken runs of slots that were given.
    given: VecDeque<RangeInclusive<Timestamp>>,
}

/// One firing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tick {
    /// When it was due.
    pub slot: Timestamp,
    /// How many earlier slots passed since the ticker last read the clock.
    pub missed: u64,
}

/// Only a missed slot or a step starts a new run, so this many reach far back.
const RUNS: usize = 1024;

impl Ticker {
    /// A ticker on the system's clock, for the firings after now.
    pub fn new(schedule: Schedule) -> Self {
        Self::with_clock(schedule, Clock::system())
    }

    /// A ticker on `clock`, for the firings after what it now reads.
    pub fn with_clock(schedule: Schedule, clock: Clock) -> Self {
        Self {
            schedule,
            seen: clock.now(),
            clock,
            given: VecDeque::new(),
        }
    }

    /// Waits for the next firing; `None` if there is none. Cancelling it loses no firing.
    pub async fn tick(&mut self) -> Option<Tick> {
        loop {
            let next = self.schedule.next_after(self.seen)?;
            let now = self.clock.sleep_while(self.seen..next).await;
            let passed = Window::new(std::mem::replace(&mut self.seen, now), now);
            if let Some(slot) = self.schedule.firings(passed).next_back()
                && self.give(slot)
            {
                let missed = self.schedule.count(passed) - 1;
                return Some(Tick { slot, missed });
            }
        }
    }

    /// Records `slot` as given, unless it was already.
    fn give(&mut self, slot: Timestamp) -> bool {
        if self.given.iter().any(|run| run.contains(&slot)) {
            return false;
        }
        match self.given.back_mut() {
            Some(run) if self.schedule.next_after(*run.end()) == Some(slot) => {
                *run = *run.start()..=slot
            }
            _ => self.given.push_back(slot..=slot),
        }
        if RUNS < self.given.len() {
            self.given.pop_front();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;
    use crate::ManualClock;

    /// Sets the clock to each time in turn, and expects a slot and missed count, or no tick. Every
    /// wait is cancelled at once.
    #[track_caller]
    fn check(start: &str, steps: &[(&str, Option<(&str, u64)>)]) {
        let at = |time: &str| format!("2027-01-01T{time}Z").parse::<Timestamp>().unwrap();
        let manual = ManualClock::new(at(start));
        let mut ticker = Ticker::with_clock("* * * * *".parse().unwrap(), manual.clock());
        for &(time, expected) in steps {
            manual.set(at(time));
            let polled = pin!(ticker.tick()).poll(&mut Context::from_waker(Waker::noop()));
            let expected = expected.map(|(slot, missed)| {
                Some(Tick {
                    slot: at(slot),
                    missed,
                })
            });
            assert_eq!(
                polled,
                expected.map_or(Poll::Pending, Poll::Ready),
                "at {time}"
            );
        }
    }

    #[test]
    fn ticks_on_the_slot_and_not_at_start() {
        check(
            "15:00",
            &[
                ("15:00", None),
                ("15:00:59.999999999", None),
                ("15:01", Some(("15:01", 0))),
                ("15:01", None),
                ("15:02:59", Some(("15:02", 0))),
            ],
        );
    }

    #[test]
    fn a_step_forward_is_one_tick() {
        check(
            "15:00",
            &[("16:00:30", Some(("16:00", 59))), ("16:00:30", None)],
        );
    }

    #[test]
    fn after_a_step_back_it_gives_only_slots_that_it_has_not_given() {
        check(
            "14:58",
            &[
                ("14:59", Some(("14:59", 0))),
                ("15:00", Some(("15:00", 0))),
                ("17:00", Some(("17:00", 119))),
                ("14:58", None),
                ("14:59", None),
                ("15:00", None),
                ("15:01", Some(("15:01", 0))),
                ("16:59", Some(("16:59", 117))),
                ("17:00", None),
                ("17:01", Some(("17:01", 0))),
            ],
        );
    }
}
