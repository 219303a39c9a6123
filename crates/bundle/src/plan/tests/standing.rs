//! What `status` makes of a record.

use timewindow_runner::{Health, JobView, LastError};

use super::super::{Note, Stamp, Standing, Timing};
use super::*;

fn standing(world: &World, heartbeat: Option<u64>, now: Timestamp) -> Standing {
    Standing::of(
        &world.bundle.sections[0],
        &world.known[0],
        heartbeat.map(at),
        now,
    )
}

#[test]
fn old_data_is_overdue_even_if_no_tick_came_to_miss_it() {
    let mut world = World::new(None, 1, [periodic(5, &[])]);
    world.tick(0, |_| exit(0, 1));
    let fresh = Standing {
        unpublished: false,
        due: None,
        made_at: Some(at(0)),
        next_due: Some(at(800)),
        overdue: false,
    };
    assert_eq!(standing(&world, Some(0), at(1)), fresh);
    let due = standing(&world, Some(0), at(2000));
    assert_eq!((due.next_due, due.overdue), (Some(at(2000)), false));
    assert!(standing(&world, Some(0), at(2000) + NANOSECOND).overdue);

    spec(&mut world.bundle.sections[0]).enabled = false;
    assert_eq!(
        standing(&world, Some(0), at(9000)),
        Standing {
            next_due: None,
            ..fresh
        }
    );
}

#[test]
fn a_new_section_is_overdue_only_if_ticks_are_not_arriving() {
    let world = World::new(None, 1, [periodic(5, &[])]);
    let overdue =
        [None, Some(0), Some(1)].map(|heartbeat| standing(&world, heartbeat, at(2001)).overdue);
    assert_eq!(overdue, [true, true, false]);
}

#[test]
fn a_section_without_a_cadence_is_overdue_at_its_third_miss() {
    let mut world = World::new(None, 1, [section(5, &[])]);
    let overdue = [0, 1, 2].map(|time| {
        world.tick(time, |_| exit(1, 0));
        standing(&world, Some(time), at(time)).overdue
    });
    assert_eq!(overdue, [false, false, true]);
}

#[test]
fn a_firing_is_overdue_at_the_next_or_after_a_day_unless_a_key_shows_newer_data() {
    for (expression, limit) in [("0 * * * *", 3600), ("0 0 1 * *", 86_400)] {
        for (time, made, overdue) in [
            (limit - 1, Stamp::Missing, false),
            (limit, Stamp::Missing, true),
            (limit, Stamp::At(at(limit)), false),
        ] {
            let mut world = World::new(None, 1, [with_key(scheduled(expression))]);
            world.bundle.carry_over(&mut world.known, at(time));
            world.known[0].published.clock = Some(made);
            let standing = standing(&world, Some(0), at(time));
            assert_eq!(standing.overdue, overdue, "{expression} at {time}");
        }
    }
}

#[test]
fn a_section_that_waits_a_day_for_its_turn_in_a_watch_is_overdue() {
    let mut world = World::new(None, 1, [section(5, &[])]);
    world.known[0].note.unserved_since = Some(at(0));
    let overdue = [86_399, 86_400].map(|time| standing(&world, Some(time), at(time)).overdue);
    assert_eq!(overdue, [false, true]);
}

#[test]
fn a_schedule_that_owes_nothing_is_overdue_only_with_no_tick_on_record() {
    let world = World::new(None, 1, [scheduled("0 1 * * *")]);
    let overdue = [None, Some(0)].map(|heartbeat| standing(&world, heartbeat, at(0)).overdue);
    assert_eq!(overdue, [true, false]);
}

fn timing(durations_ms: &[u64]) -> Option<Timing> {
    Timing::of(&Note {
        durations_ms: durations_ms.iter().copied().collect(),
        ..Note::default()
    })
}

#[test]
fn the_typical_run_is_the_median() {
    assert_eq!(timing(&[]), None);
    assert_eq!(
        timing(&[9000, 1000, 2000, 4000, 3000]),
        Some(Timing {
            runs: 5,
            typical: secs(3),
            slowest: secs(9)
        })
    );
}

#[test]
fn a_timeout_is_suggested_only_when_the_declared_one_is_far_off() {
    for (slowest_ms, declared, limit, suggested) in [
        (5_700, 600, None, Some(20)),
        (5_700, 61, None, Some(20)),
        (5_700, 60, None, None),
        (10_000, 600, None, Some(30)),
        (10_001, 600, None, Some(60)),
        (80_000, 100, None, None),
        (80_001, 100, None, Some(300)),
        (300_000, 300, Some(570), Some(545)),
        (545_000, 545, Some(570), None),
        (1_200_001, 1200, None, Some(7200)),
    ] {
        let too_few = timing(&[slowest_ms; 4]).unwrap();
        assert_eq!(too_few.suggestion(secs(declared), None), None);
        let suggestion = timing(&[slowest_ms; 5])
            .unwrap()
            .suggestion(secs(declared), limit.map(budget));
        assert_eq!(
            suggestion,
            suggested.map(secs),
            "{slowest_ms} ms of {declared} s"
        );
    }
}

#[test]
fn only_a_daemon_that_is_up_is_excused_a_failure_and_only_one_that_is_a_period_old() {
    let endless = |section| with_spec(section, |spec| spec.timeout = timewindow::duration::MAX);
    let (daemon, period) = (endless(reboot()), secs(300));
    let (up, failing) = (Some(at(1)), Health::Failing);
    for (section, health, running_since, age, is_excused) in [
        (&daemon, failing, up, period, true),
        (&daemon, failing, up, period - NANOSECOND, false),
        (&daemon, failing, None, period, false),
        (&daemon, Health::Stalled, up, period, false),
        (&reboot(), failing, up, period, false),
        (&endless(section(5, &[])), failing, up, period, false),
    ] {
        let mut view = JobView {
            health,
            running_since,
            failures: 1,
            last_error: Some(LastError {
                at: at(0),
                message: String::new(),
            }),
            ..JobView::default()
        };
        section.excuse(&mut view, period, at(0) + age);
        let expected = match is_excused {
            true => (Health::Ok, 0, up),
            false => (health, 1, None),
        };
        assert_eq!((view.health, view.failures, view.last_success), expected);
    }
}
