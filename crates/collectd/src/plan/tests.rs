//! The planner, against times worked out by hand and against a second-by-second model.

mod health;
mod model;
mod record;

use std::time::Duration;

use timewindow::{Jitter, Schedule};

use super::*;

const NANOSECOND: Duration = Duration::from_nanos(1);
const SEED: u64 = 7;

/// A time on 1 June 2026, in UTC.
fn at(time: &str) -> Timestamp {
    format!("2026-06-01T{time}Z").parse().unwrap()
}

fn jittered(expression: &str, jitter: Duration) -> Cadence {
    let schedule: Schedule = expression.parse().unwrap();
    let jitter = Jitter::new(jitter, &schedule).unwrap();
    Cadence::Schedule(schedule, jitter)
}

fn schedule(expression: &str) -> Cadence {
    jittered(expression, Duration::ZERO)
}

fn every(minutes: u64) -> Cadence {
    Cadence::Interval(Duration::from_mins(minutes))
}

fn collect(trigger: Trigger, at: Timestamp) -> Action {
    Action::Collect(Slot {
        at,
        trigger,
        may_be_held: false,
    })
}

fn slot(time: &str) -> Action {
    collect(Trigger::Schedule, at(time))
}

fn maybe_held(time: &str) -> Action {
    Action::Collect(Slot {
        at: at(time),
        trigger: Trigger::Schedule,
        may_be_held: true,
    })
}

fn missed(slots: u64, last: &str) -> Action {
    Action::Missed {
        slots,
        last: at(last),
    }
}

fn missing(slots: u64, last: Timestamp) -> Event {
    let gap = Gap {
        slots,
        last,
        fate: Fate::Missed,
        reason: None,
    };
    Event::Gap(gap)
}

/// A planner with one source.
struct One(Planner);

impl One {
    fn start(cadence: &Cadence, record: Option<Record>, now: Timestamp) -> (Self, Vec<Action>) {
        let mut one = Self(Planner::new(SEED));
        let records = HashMap::from_iter(record.map(|record| ("a".to_owned(), record)));
        let steps = one.0.load([(&"a".into(), cadence)], &records, now);
        (one, actions(steps))
    }

    fn quietly(cadence: &Cadence, time: &str) -> Self {
        let (one, actions) = Self::start(cadence, None, at(time));
        assert_eq!(actions, []);
        one
    }

    fn reload(&mut self, cadence: &Cadence, now: Timestamp) -> Vec<Action> {
        actions(self.0.load([(&"a".into(), cadence)], &HashMap::new(), now))
    }

    fn wake(&mut self, now: Timestamp) -> Vec<Action> {
        actions(self.0.wake(now))
    }

    fn next(&self) -> Due {
        self.0.next("a").unwrap()
    }
}

fn actions(steps: Vec<Step>) -> Vec<Action> {
    steps.into_iter().map(|step| step.action).collect()
}

/// The record of a daemon that stopped while it waited for `next`.
fn stopped(cadence: &Cadence, latest: Option<&str>, next: &str) -> Option<Record> {
    let next = Some(Due {
        slot: at(next),
        at: at(next),
    });
    Some(Record {
        cadence: cadence.to_string(),
        latest_slot: latest.map(at),
        next,
        ..Record::default()
    })
}

#[test]
fn a_schedule_fires_on_its_slot_and_not_a_nanosecond_before() {
    let mut one = One::quietly(&schedule("0 * * * *"), "02:00");
    assert_eq!(one.0.quiet(), at("02:00")..at("03:00"));
    assert_eq!(one.wake(at("03:00") - NANOSECOND), []);
    assert_eq!(one.wake(at("03:00")), [slot("03:00")]);
    assert_eq!(one.wake(at("03:00")), []);
    assert_eq!(one.0.quiet(), at("03:00")..at("04:00"));
}

#[test]
fn an_interval_starts_at_once_and_late_wakes_do_not_move_it() {
    let (mut one, actions) = One::start(&every(5), None, at("12:00:07"));
    assert_eq!(actions, [collect(Trigger::Start, at("12:00:07"))]);
    assert_eq!(
        one.wake(at("12:06:30")),
        [collect(Trigger::Interval, at("12:05:07"))]
    );
    assert_eq!(one.next().at, at("12:10:07"));
    assert_eq!(
        one.wake(at("12:21")),
        [
            missed(2, "12:15:07"),
            collect(Trigger::Interval, at("12:20:07"))
        ]
    );
}

#[test]
fn downtime_is_counted_and_never_made_up_for() {
    let hourly = schedule("0 * * * *");
    let restart = |cadence: &Cadence, now| {
        One::start(cadence, stopped(&hourly, Some("01:00"), "02:00"), now).1
    };
    assert_eq!(restart(&hourly, at("02:00") - NANOSECOND), []);
    assert_eq!(restart(&hourly, at("02:00")), [missed(1, "02:00")]);
    assert_eq!(restart(&hourly, at("05:30")), [missed(4, "05:00")]);
    assert_eq!(
        restart(&schedule("* * * * *"), at("05:30")),
        [],
        "these slots did not exist then"
    );

    let (_, actions) = One::start(&every(5), stopped(&every(5), None, "02:00"), at("05:30"));
    assert_eq!(actions, [collect(Trigger::Start, at("05:30"))]);
}

#[test]
fn a_step_forward_is_one_collection() {
    let mut one = One::quietly(&schedule("@every 5s"), "15:00");
    assert_eq!(
        one.wake(at("16:00:02")),
        [missed(719, "15:59:55"), slot("16:00")]
    );
    assert_eq!(one.next().at, at("16:00:05"));
}

#[test]
fn after_a_step_back_it_resumes_on_the_new_clock() {
    let mut one = One::quietly(&schedule("* * * * *"), "15:00");
    assert_eq!(one.wake(at("17:00")), [missed(119, "16:59"), slot("17:00")]);
    assert_eq!(one.wake(at("15:01")), [Action::Replanned]);
    assert_eq!(one.wake(at("15:02")), [maybe_held("15:02")]);
    assert_eq!(
        one.wake(at("16:59")),
        [missed(116, "16:58"), maybe_held("16:59")]
    );
    assert_eq!(one.wake(at("17:00")), [Action::PassOver(at("17:00"))]);
    assert_eq!(one.wake(at("17:01")), [slot("17:01")]);
}

#[test]
fn a_clock_that_was_behind_and_is_put_right_has_missed_only_what_is_new() {
    let hourly = schedule("0 * * * *");
    let record = stopped(&hourly, Some("20:00"), "21:00");
    let (mut one, _) = One::start(&hourly, record, at("00:30"));
    assert_eq!(one.wake(at("22:00")), [missed(1, "21:00"), slot("22:00")]);
}

#[test]
fn an_interval_keeps_its_pace_after_a_step_back() {
    let (mut one, _) = One::start(&every(5), None, at("12:00"));
    one.wake(at("12:05"));
    assert_eq!(one.wake(at("11:03")), [Action::Replanned]);
    assert_eq!(
        one.wake(at("11:05")),
        [collect(Trigger::Interval, at("11:05"))]
    );
}

#[test]
fn a_start_on_a_clock_that_is_behind_repeats_nothing_unchecked() {
    let hourly = schedule("0 * * * *");
    let (mut one, actions) = One::start(
        &hourly,
        stopped(&hourly, Some("04:00"), "05:00"),
        at("02:30"),
    );
    assert_eq!(actions, []);
    assert_eq!(one.wake(at("03:00")), [maybe_held("03:00")]);
    assert_eq!(one.wake(at("04:00")), [Action::PassOver(at("04:00"))]);
}

#[test]
fn a_slot_in_its_jitter_survives_a_restart_until_its_instant() {
    let daily = jittered("0 2 * * *", Duration::from_mins(5));
    let due = One::quietly(&daily, "01:00").next();
    assert!(
        due.slot == at("02:00") && (at("02:00:01")..at("02:05")).contains(&due.at),
        "{due:?}"
    );

    let (mut one, actions) =
        One::start(&daily, stopped(&daily, None, "02:00"), due.at - NANOSECOND);
    assert_eq!((actions, one.next()), (vec![], due));
    assert_eq!(one.wake(due.at), [slot("02:00")]);
    assert_eq!(
        One::start(&daily, stopped(&daily, None, "02:00"), due.at).1,
        [missed(1, "02:00")]
    );
}

#[test]
fn a_reload_that_changes_the_jitter_neither_loses_nor_repeats_a_slot() {
    let (wide, none) = (
        jittered("0 2 * * *", Duration::from_mins(5)),
        schedule("0 2 * * *"),
    );
    let mut one = One::quietly(&wide, "01:00");
    let due = one.next();
    assert_eq!(one.reload(&none, due.at - NANOSECOND), []);
    assert_eq!(one.wake(due.at - NANOSECOND), [slot("02:00")]);

    assert_eq!(one.reload(&wide, due.at - NANOSECOND), []);
    assert_eq!(one.wake(due.at), [Action::PassOver(due.slot)]);
}

#[test]
fn a_reload_moves_only_the_cadences_that_changed() {
    let (mut one, _) = One::start(&every(5), None, at("12:00"));
    assert_eq!(one.reload(&every(5), at("12:03")), []);
    assert_eq!(
        one.reload(&every(5), at("12:05")),
        [collect(Trigger::Interval, at("12:05"))]
    );
    assert_eq!(
        one.reload(&every(7), at("12:06")),
        [collect(Trigger::Start, at("12:06"))]
    );
    assert_eq!(one.reload(&schedule("0 * * * *"), at("12:07")), []);
    assert_eq!(one.0.quiet(), at("12:07")..at("13:00"));

    assert_eq!(one.0.load([], &HashMap::new(), at("12:08")), []);
    assert_eq!((one.0.next("a"), one.0.quiet().end), (None, Timestamp::MAX));
}

#[test]
fn the_slot_before_is_strictly_earlier() {
    let one = One::quietly(&schedule("0 * * * *"), "02:30");
    for (slot, before) in [(at("02:00"), "01:00"), (at("02:00") + NANOSECOND, "02:00")] {
        assert_eq!(one.0.slot_before("a", slot), Some(at(before)));
    }
}

#[test]
fn a_slot_stays_open_until_an_event_accounts_for_it() {
    let (slot, outcome) = (at("03:00"), timewindow_runner::Outcome::Ok);
    for (event, open) in [
        (Event::Unclaimed, vec![slot]),
        (Event::PassedOver(at("02:00")), vec![slot]),
        (Event::PassedOver(slot), vec![]),
        (Event::Elsewhere { slot, outcome }, vec![]),
    ] {
        let mut one = One::quietly(&schedule("0 * * * *"), "02:30");
        one.wake(slot);
        let next = Some(one.next());
        assert_eq!(
            one.0.place(&"a".into(), &event),
            Event::Placed { next, open }
        );
    }
}

#[test]
fn only_an_interval_has_no_schedule() {
    let hourly = "0 * * * *".parse().unwrap();
    assert_eq!(schedule("0 * * * *").schedule(), Some(&hourly));
    assert_eq!(every(60).schedule(), None);
}

#[test]
fn cadences_read_as_english() {
    assert_eq!(schedule("0 2 * * *").describe(), "at 02:00 every day (UTC)");
    assert_eq!(
        jittered("@every 1h", Duration::from_secs(90)).describe(),
        "every 1h, up to 90s later"
    );
    assert_eq!(every(5).describe(), "at start, then every 5m");
}
