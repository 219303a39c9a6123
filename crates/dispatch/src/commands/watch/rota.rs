//! The routes that are between calls, and when each is next judged. One timer serves them all.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, timestamp};
use timewindow_clock::Clock;

use crate::plan::{Record, Timetable};

pub(super) struct Rota {
    clock: Clock,
    tick: Duration,
    /// The clock's latest reading.
    seen: Timestamp,
    /// By waking time, then by place in the config.
    resting: BTreeMap<(Timestamp, usize), Record>,
}

impl Rota {
    pub(super) fn new(clock: Clock, tick: Duration) -> Self {
        Self {
            seen: clock.now(),
            clock,
            tick,
            resting: BTreeMap::new(),
        }
    }

    /// Lets a route that was last judged at `judged` rest until its next own firing, or for one
    /// tick if that is sooner.
    pub(super) fn rest(
        &mut self,
        route: usize,
        timetable: &Timetable,
        judged: Timestamp,
        record: Record,
    ) {
        // The clock may have been set back while the route was being called.
        let from = judged.min(self.seen);
        let coming = Window::new(from, timestamp::add(from, self.tick));
        let wake = timetable.first_own(coming).unwrap_or(coming.until());
        self.resting.insert((wake, route), record);
    }

    /// Waits until some routes are to be judged, and hands them back with the time. Safe to cancel.
    pub(super) async fn wake(&mut self) -> (Timestamp, Vec<(usize, Record)>) {
        let first = self
            .resting
            .first_key_value()
            .map_or(Timestamp::MAX, |((wake, _), _)| *wake);
        let now = self.clock.sleep_while(self.seen..first).await;
        // Once the clock is set back, every waking time is too late.
        let up_to = if now < self.seen { Timestamp::MAX } else { now };
        self.seen = now;
        let woken = self.resting.extract_if(..=(up_to, usize::MAX), |_, _| true);
        (
            now,
            woken.map(|((_, route), record)| (route, record)).collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use timewindow_clock::ManualClock;

    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2026-06-05T{time}Z").parse().unwrap()
    }

    fn rest(rota: &mut Rota, route: usize, schedule: &str, judged: &str) {
        let timetable = Timetable::new(vec![schedule.parse().unwrap()], Vec::new());
        rota.rest(route, &timetable, at(judged), Record::new(at(judged)));
    }

    /// Sets the clock, and returns the routes that this wakes.
    fn woken(rota: &mut Rota, clock: &ManualClock, time: &str) -> Vec<usize> {
        clock.set(at(time));
        let (_, routes) = rota.wake().now_or_never().unwrap_or_default();
        routes.into_iter().map(|(route, _)| route).collect()
    }

    fn rota_at_noon() -> (Rota, ManualClock) {
        let clock = ManualClock::new(at("12:00"));
        let mut rota = Rota::new(clock.clock(), Duration::from_mins(5));
        rest(&mut rota, 0, "* * * * *", "12:00");
        rest(&mut rota, 1, "@daily", "12:00");
        (rota, clock)
    }

    #[test]
    fn a_route_wakes_at_its_slot_or_after_one_tick_and_not_before() {
        let (mut rota, clock) = rota_at_noon();
        for (time, routes) in [
            ("12:00:59.999", &[][..]),
            ("12:01", &[0]),
            ("12:04:59.999", &[]),
            ("12:05", &[1]),
        ] {
            assert_eq!(woken(&mut rota, &clock, time), routes, "{time}");
        }
    }

    #[test]
    fn a_step_of_the_clock_either_way_wakes_each_route_once() {
        for time in ["17:00", "09:00"] {
            let (mut rota, clock) = rota_at_noon();
            assert_eq!(woken(&mut rota, &clock, time), [0, 1]);
            assert!(woken(&mut rota, &clock, time).is_empty());
        }
    }

    #[test]
    fn a_route_that_was_in_flight_across_a_step_back_follows_the_new_clock() {
        let (mut rota, clock) = rota_at_noon();
        woken(&mut rota, &clock, "09:00");
        rest(&mut rota, 2, "* * * * *", "12:00");
        assert_eq!(woken(&mut rota, &clock, "09:01"), [2]);
    }
}
