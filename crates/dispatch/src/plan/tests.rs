//! The planner's rules, one at a time, on both sides of each edge.

use std::time::Duration;

use timewindow::Boundary;

use super::*;

const TICK: Duration = Duration::from_mins(5);

/// `10:05` is on Friday 5 June 2026; `07T10:05` is on another day of that month.
fn at(time: &str) -> Timestamp {
    let day = if time.contains('T') { "" } else { "05T" };
    format!("2026-06-{day}{time}Z").parse().unwrap()
}

fn timetable(schedules: &[&str], mirror: &[&str]) -> Timetable {
    let parse = |all: &[&str]| all.iter().map(|one| one.parse().unwrap()).collect();
    Timetable::new(parse(schedules), parse(mirror))
}

fn rules(schedule: &str, policy: Policy) -> Rules {
    Rules {
        timetable: timetable(&[schedule], &[]),
        policy,
        tick: TICK,
        cap: None,
        attempts: 2,
    }
}

fn plan<'a>(rules: &'a Rules, cursor: &str, now: &str) -> Plan<'a> {
    Plan::new(rules, Some(Record::new(at(cursor))), &Tick::at(at(now)))
}

fn replay<'a>(rules: &'a Rules, record: Record, since: &str, now: &str) -> Plan<'a> {
    let replay = Some(at(since));
    Plan::new(
        rules,
        Some(record),
        &Tick {
            replay,
            ..Tick::at(at(now))
        },
    )
}

fn answer(plan: &mut Plan, effect: Effect) -> (Timestamp, Fate) {
    let call = plan.next_call().unwrap();
    plan.charge(call);
    (call.slot, plan.settle(call, effect))
}

#[test]
fn twelve_hours_of_minutes_are_one_call_for_720_firings() {
    let rules = rules("* * * * *", Policy::Once);
    let mut plan = plan(&rules, "00:00", "12:00");
    let call = Call {
        slot: at("12:00"),
        firings: 720,
    };
    assert_eq!((plan.next_call(), plan.calls_left()), (Some(call), 1));
    answer(&mut plan, Effect::Done);
    assert_eq!((plan.next_call(), plan.calls_left()), (None, 0));
    assert_eq!(plan.record, Record::new(at("12:00")));
}

#[test]
fn each_calls_oldest_first_and_a_failure_holds_back_the_rest() {
    let rules = rules("0 * * * *", Policy::Each);
    let mut plan = plan(&rules, "08:00", "11:30");
    assert_eq!(plan.calls_left(), 3);
    assert_eq!(
        answer(&mut plan, Effect::Done),
        (at("09:00"), Fate::Delivered)
    );
    assert_eq!(
        answer(&mut plan, Effect::Unknown),
        (at("10:00"), Fate::Owed)
    );
    assert_eq!((plan.record.cursor, plan.tally.owed), (at("09:00"), 2));
}

#[test]
fn none_keeps_a_firing_for_just_under_one_tick() {
    let rules = rules("0 * * * *", Policy::None);
    for (now, owed, expired) in [("10:04:59.999", 1, 1), ("10:05", 0, 2)] {
        let plan = plan(&rules, "08:30", now);
        assert_eq!((plan.tally.owed, plan.tally.expired), (owed, expired));
        assert!(!plan.clamped);
    }
}

#[test]
fn a_cap_keeps_a_firing_for_just_under_its_length() {
    let mut rules = rules("0 16 * * FRI", Policy::Once);
    rules.cap = Some(Duration::from_hours(2));
    for (now, owed, expired) in [("17:59:59.999", 1, 0), ("18:00", 0, 1)] {
        let plan = plan(&rules, "12:00", now);
        assert_eq!((plan.tally.owed, plan.tally.expired), (owed, expired));
        assert!(plan.clamped);
    }
}

#[test]
fn the_derived_cap_is_a_day_or_the_longest_gap_so_it_never_drops_a_route() {
    for (schedule, owed, expired) in [("@hourly", 24, 26 * 24 - 24), ("0 16 * * FRI", 1, 3)] {
        let rules = rules(schedule, Policy::Once);
        let plan = plan(&rules, "04T12:30", "30T12:30");
        assert_eq!((plan.tally.owed, plan.tally.expired), (owed, expired));
    }
}

#[test]
fn the_first_source_that_exists_gives_the_boundary() {
    let (sweep, daily) = (
        rules("* * * * *", Policy::Once),
        rules("0 0 * * *", Policy::Once),
    );
    let mut tick = Tick::at(at("12:00"));
    let hint = |time| Boundary::hint(at(time), at("12:00")).ok();
    let start = |rules, cursor: Option<&str>, tick: &Tick| {
        let plan = Plan::new(rules, cursor.map(|time| Record::new(at(time))), tick);
        (plan.window.since(), plan.source.to_string())
    };
    let from = |time, source: &str| (at(time), source.to_owned());

    assert_eq!(start(&sweep, None, &tick), from("11:55", "one tick"));
    (tick.hints.successful_run, tick.hints.completed_run) = (hint("07:00"), hint("08:00"));
    assert_eq!(start(&sweep, None, &tick), from("07:00", "previous run"));
    assert_eq!(start(&daily, None, &tick), from("08:00", "previous run"));
    tick.hints.cron_since = hint("11:58");
    assert_eq!(start(&sweep, None, &tick), from("11:55", "CRON_SINCE"));
    assert_eq!(start(&sweep, Some("11:59"), &tick), from("11:59", "cursor"));
    tick.replay = Some(at("11:57"));
    assert_eq!(
        start(&sweep, Some("11:59"), &tick),
        from("11:57", "--since")
    );
}

#[test]
fn a_cursor_may_lead_the_real_clock_by_one_tick_and_never_moves_back() {
    let tick = Tick {
        now: at("09:00"),
        ..Tick::at(at("12:00"))
    };
    assert!(tick.check(&Record::new(at("12:05")), TICK).is_ok());
    assert!(tick.check(&Record::new(at("12:05:00.001")), TICK).is_err());

    let rules = rules("* * * * *", Policy::Once);
    let plan = plan(&rules, "12:05", "12:00");
    assert_eq!((plan.next_call(), plan.record.cursor), (None, at("12:05")));
}

#[test]
fn only_calls_that_may_have_done_work_use_up_attempts() {
    let rules = rules("0 * * * *", Policy::Once);
    let mut plan = plan(&rules, "08:30", "10:30");
    let effects = [
        Effect::Refused,
        Effect::Unknown,
        Effect::Refused,
        Effect::Refused,
    ];
    for effect in effects {
        assert_eq!(answer(&mut plan, effect).1, Fate::Owed);
        plan = Plan::new(&rules, Some(plan.record), &Tick::at(at("10:31")));
    }
    assert_eq!(answer(&mut plan, Effect::Unknown).1, Fate::GivenUp);
    assert_eq!(
        plan.tally,
        Tally {
            given_up: 2,
            ..Tally::default()
        }
    );
    assert_eq!(plan.record, Record::new(at("10:31")));
}

#[test]
fn a_last_attempt_with_no_result_is_given_up_unless_replayed() {
    let rules = Rules {
        attempts: 1,
        ..rules("0 * * * *", Policy::Once)
    };
    let mut killed = plan(&rules, "08:30", "09:30");
    killed.charge(killed.next_call().unwrap());

    let next = Plan::new(&rules, Some(killed.record.clone()), &Tick::at(at("10:30")));
    assert_eq!(
        next.tally,
        Tally {
            given_up: 1,
            owed: 1,
            ..Tally::default()
        }
    );
    let replayed = replay(&rules, killed.record, "08:30", "09:40");
    assert_eq!(
        replayed.tally,
        Tally {
            owed: 1,
            ..Tally::default()
        }
    );
}

#[test]
fn a_replay_counts_what_it_passes_over() {
    let rules = rules("0 * * * *", Policy::Once);
    let plan = replay(&rules, Record::new(at("06:30")), "09:30", "10:30");
    assert_eq!(
        plan.tally,
        Tally {
            expired: 3,
            owed: 1,
            ..Tally::default()
        }
    );
}

#[test]
fn replaying_a_settled_slot_leaves_the_owed_one_its_count() {
    let rules = rules("0 * * * *", Policy::Each);
    let mut failed = plan(&rules, "09:00", "10:30");
    answer(&mut failed, Effect::Unknown);
    let mut replayed = replay(&rules, failed.record.clone(), "08:30", "10:30");
    for effect in [Effect::Refused, Effect::Unknown, Effect::Done] {
        assert_eq!(answer(&mut replayed, effect).0, at("09:00"));
        assert_eq!(replayed.record, failed.record);
    }
}

#[test]
fn a_call_by_hand_has_its_own_slot_and_is_made_once() {
    let rules = rules("@daily", Policy::Each);
    let mut plan = Plan::by_hand(&rules, at("09:07"));
    assert_eq!(
        answer(&mut plan, Effect::Done),
        (at("09:07"), Fate::Delivered)
    );
    assert_eq!(plan.next_call(), None);
}

#[test]
fn a_mirrored_firing_is_never_the_slot() {
    let timetable = timetable(&["0 * * * *"], &["0 10 * * *", "30 9 * * *"]);
    let rules = Rules {
        timetable,
        ..rules("@daily", Policy::Once)
    };
    let plan = plan(&rules, "07:30", "10:30");
    assert_eq!(plan.slot, Some(at("09:00")));
    assert_eq!(
        plan.tally,
        Tally {
            owed: 2,
            mirrored: 1,
            ..Tally::default()
        }
    );
}

/// Listing these firings would take hours.
#[test]
fn a_mirror_that_repeats_the_schedule_is_counted_without_listing_it() {
    let window = Window::new(
        Timestamp::UNIX_EPOCH,
        Timestamp::constant(200_000_000_000, 0),
    );
    let count = timetable(&["@every 1s", "@every 1s"], &["@every 1s"]).count(window);
    assert_eq!((count.own, count.mirrored), (0, 200_000_000_000));
}

#[test]
fn a_mirror_is_compared_by_its_firings_not_its_spelling() {
    let now = at("12:00");
    let split = timetable(&["0 8 * * *"], &["0 8 * * 1-5", "0 8 * * 0,6"]);
    assert!(split.is_wholly_mirrored(now));
    assert_eq!((split.schedules().len(), split.mirror().len()), (1, 2));
    assert_eq!(split.next_after(now), Some(at("06T08:00")));

    let weekdays = timetable(&["0 8 * * *"], &["0 8 * * 1-5"]);
    assert!(!weekdays.is_wholly_mirrored(now));
    assert_eq!(weekdays.stray_mirror_firing(now), None);

    // The two agree all summer.
    let drifting = timetable(&["CRON_TZ=Europe/Berlin 0 10 * * *"], &["0 8 * * *"]);
    assert_eq!(
        drifting.stray_mirror_firing(now),
        "2026-10-25T08:00Z".parse().ok()
    );
}

#[test]
fn the_route_that_waited_longest_goes_first() {
    let called = |time: Option<&str>| {
        let mut record = Record::new(at("08:00"));
        record.last_call = time.map(at);
        turn(&record)
    };
    assert!(called(None) < called(Some("09:00")));
    assert!(called(Some("09:00")) < called(Some("09:01")));
}

#[test]
fn a_route_is_failing_until_a_later_success() {
    let mut record = Record::new(at("08:00"));
    assert!(!record.is_failing());
    record.last_success = Some(at("08:00"));
    record.failed(at("09:00"), "500".into());
    assert!(record.is_failing());
    record.last_success = Some(at("10:00"));
    assert!(!record.is_failing());
}

/// A change that fails this test needs a new [`Record::FORMAT`].
#[test]
fn the_stored_format_is_stable() {
    let rules = rules("0 * * * *", Policy::Once);
    let mut plan = plan(&rules, "08:30", "09:30");
    answer(&mut plan, Effect::Unknown);
    let stored =
        r#"{"cursor":"2026-06-05T08:30:00Z","attempts":{"slot":"2026-06-05T09:00:00Z","used":1}}"#;
    assert_eq!(serde_json::to_string(&plan.record).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Record>(stored).unwrap(), plan.record);
}
