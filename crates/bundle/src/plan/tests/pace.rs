//! When a watch starts a section, and when it looks again. A `tick` is 300 s.

use super::super::note::Promise;
use super::super::{Part, Rest, Stamp};
use super::*;
use Status::{Ran, Skipped};

/// A watch of one section, whose key is missing if it has one.
struct Watch(World);

impl Watch {
    fn new(section: Section) -> Self {
        let clock = section.keys.clock().map(|_| Stamp::Missing);
        let part = if section.at_start {
            Part::Forced
        } else {
            Part::WhenDue
        };
        let mut world = World::new(None, 1, [section]);
        (world.known[0].published.clock, world.known[0].part) = (clock, part);
        Self(world)
    }

    fn rest(&mut self, now: Timestamp) -> Option<Rest> {
        let World { bundle, known, .. } = &mut self.0;
        bundle.carry_over(known, now);
        bundle.pace(0).rest(&known[0], now)
    }

    /// A turn on which the job, if it runs, takes 10 s. Says when the next comes.
    fn turn(&mut self, time: u64, code: i32) -> (Status, Option<Timestamp>) {
        let rest = self.rest(at(time));
        let pace = self.0.bundle.pace(0);
        let alone = pace.alone(rest);
        let mut tick = Tick::new(&alone, std::mem::take(&mut self.0.known));
        let took = replay(&mut tick, at(time), secs(0), |_, _, _| exit(code, 10));
        let outcome = tick.outcomes[0].take().unwrap();
        self.0.known = tick.known;
        let waking = pace.waking(&self.0.known[0], &outcome, at(time) + took);
        (outcome.status(), waking)
    }
}

fn every(seconds: u64) -> Section {
    with_cadence(Cadence::Interval(secs(seconds)), 50, &[])
}

#[test]
fn a_run_is_followed_after_a_full_interval_or_sooner_if_it_failed() {
    let backoff = |wait| with_spec(every(1000), |spec| spec.backoff = Backoff::new(secs(wait)));
    for (name, section, code, next) in [
        ("interval", every(1000), 0, Some(1000)),
        ("interval", every(1000), 1, Some(300)),
        ("interval", every(1000), 75, Some(300)),
        ("short interval", every(100), 1, Some(100)),
        ("overrun", every(5), 0, Some(10)),
        ("short backoff", backoff(30), 1, Some(30)),
        ("long backoff", backoff(600), 1, Some(300)),
        ("no cadence", section(50, &[]), 0, Some(300)),
        ("must publish", with_key(every(1000)), 0, Some(10)),
        ("schedule", scheduled("0 0 * * *"), 0, None),
        ("schedule", scheduled("0 0 * * *"), 75, None),
        ("reboot", reboot(), 0, None),
        ("reboot", reboot(), 1, None),
        ("reboot", reboot(), 75, Some(310)),
    ] {
        let (_, waking) = Watch::new(section).turn(0, code);
        assert_eq!(waking, next.map(at), "{name}, exit {code}");
    }
}

#[test]
fn a_reboot_section_that_exits_75_waits_even_if_an_earlier_run_did_not_publish() {
    let mut watch = Watch::new(with_key(reboot()));
    let (key, before) = ("key".to_owned(), None);
    watch.0.known[0].note.promised = Some(Promise { key, before });
    assert_eq!(watch.turn(0, 75).1, Some(at(310)));
}

#[test]
fn a_watch_is_never_early() {
    for (section, interval) in [(every(1000), 1000), (section(50, &[]), 300)] {
        let mut watch = Watch::new(section);
        watch.turn(0, 0);
        let World { bundle, known, .. } = &watch.0;
        let is_fresh = |time| bundle.pace(0).judge(&known[0], at(time)).is_usable;
        assert_eq!([interval - 1, interval].map(is_fresh), [true, false]);
        assert_eq!(watch.turn(interval - 1, 0), (Skipped, Some(at(interval))));
        assert_eq!(watch.turn(interval, 0), (Ran, Some(at(2 * interval))));
    }
}

#[test]
fn a_schedule_or_reboot_that_has_run_sets_no_time_of_its_own() {
    for section in [scheduled("0 0 * * *"), reboot()] {
        let mut watch = Watch::new(section);
        watch.turn(0, 0);
        watch.0.known[0].part = Part::WhenDue;
        assert_eq!(watch.turn(100, 0), (Skipped, None));
    }
}

#[test]
fn a_key_that_another_wrote_is_read_each_tick_and_as_it_goes_stale() {
    for (time, next) in [(100, 400), (700, 800)] {
        let mut watch = Watch::new(with_key(every(1000)));
        watch.0.known[0].published.clock = Some(Stamp::At(at(0)));
        assert_eq!(watch.turn(time, 0), (Skipped, Some(at(next))));
    }
}

#[test]
fn a_rest_lasts_until_its_end_a_firing_or_a_clock_that_is_set_back() {
    use Rest::{AfterFailure, AfterSuccess};
    let keyed = |expression| with_key(scheduled(expression));
    for (section, code, time, rest) in [
        (every(1000), 0, 4599, Some(AfterSuccess(at(4600)))),
        (every(1000), 0, 4600, None),
        (every(1000), 0, 3540, Some(AfterSuccess(at(4600)))),
        (every(1000), 0, 3539, None),
        (every(1000), 1, 3899, Some(AfterFailure(at(3900)))),
        (every(1000), 1, 3900, None),
        // These exit 0 and do not publish.
        (with_key(every(1000)), 0, 3899, Some(AfterFailure(at(3900)))),
        (keyed("* * * * *"), 0, 3659, Some(AfterFailure(at(3900)))),
        (keyed("* * * * *"), 0, 3660, None),
        (scheduled("* * * * *"), 0, 3659, None),
        (reboot(), 75, 3659, None),
    ] {
        let mut watch = Watch::new(section);
        watch.turn(3600, code);
        assert_eq!(watch.rest(at(time)), rest, "exit {code}, at {time}");
    }
}
