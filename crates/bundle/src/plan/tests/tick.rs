//! Admission, blocking, stalling, and what a tick records.

use timewindow::{Schedule, Zone};

use super::super::{Due, Halt, LeftOut, Moment, Part, Reason, Record, Step};
use super::*;
use Status::{Blocked, Deferred, Disabled, Failed, Graceful, Ran, Skipped, TimedOut};

#[test]
fn an_exact_fit_is_admitted_and_one_nanosecond_more_is_deferred() {
    for (first_took, second) in [(secs(320), Ran), (secs(320) + NANOSECOND, Deferred)] {
        let mut world = World::new(Some(budget(570)), 1, [section(400, &[]), section(240, &[])]);
        let played = world.tick(0, |section| {
            (Exited::Code(0), [first_took, secs(1)][section])
        });
        assert_eq!(played.statuses(), [Ran, second]);
    }
}

#[test]
fn a_short_section_still_runs_behind_a_deferred_one() {
    let mut world = World::new(
        Some(budget(570)),
        1,
        [section(400, &[]), section(300, &[]), section(5, &[])],
    );
    let played = world.tick(0, |section| exit(0, [300, 1, 1][section]));
    assert_eq!(played.statuses(), [Ran, Deferred, Ran]);
    assert_eq!(
        played.outcomes[1].reason,
        Reason::NoTime {
            needed: secs(310),
            left: secs(270)
        }
    );
    assert_eq!(
        Vec::from_iter(played.outcomes.iter().map(Outcome::took)),
        [Some(secs(300)), None, Some(secs(1))]
    );
}

#[test]
fn only_the_first_admission_is_let_off_a_late_start_and_it_still_ends_by_the_budget() {
    let mut world = World::new(Some(budget(570)), 2, vec![section(545, &[]); 2]);
    world.preflight = secs(17);
    let played = world.tick(0, |_| exit(0, 1));
    assert_eq!(
        (played.statuses(), played.starts),
        (vec![Ran, Deferred], vec![(0, secs(17), secs(543))])
    );
}

#[test]
fn a_consumer_runs_only_after_a_producer_that_succeeded() {
    for (how, producer, consumer) in [
        (Exited::Code(0), Ran, Ran),
        (Exited::Code(1), Failed, Blocked),
        (Exited::Code(74), Failed, Blocked),
        (Exited::Code(75), Graceful, Blocked),
        (Exited::Signalled(9), Failed, Blocked),
        (Exited::Stopped(15), Failed, Blocked),
        (Exited::NeverStarted(String::new()), Failed, Blocked),
        (Exited::TimedOut, TimedOut, Blocked),
    ] {
        let mut world = World::new(
            None,
            1,
            [section(5, &[]), section(5, &[0]), section(5, &[1])],
        );
        let played = world.tick(0, |section| {
            if section == 0 {
                (how.clone(), secs(1))
            } else {
                exit(0, 1)
            }
        });
        assert_eq!(
            played.statuses(),
            [producer, consumer, consumer],
            "after {how:?}"
        );
    }
}

#[test]
fn a_producer_that_does_not_run_serves_only_while_it_is_fresh() {
    for (part, producer) in [
        (Part::LeftOut(LeftOut::Skip), Disabled),
        (Part::MissingEnv(vec!["KEY".into()]), Failed),
    ] {
        let mut world = World::new(None, 1, [periodic(5, &[]), section(5, &[0])]);
        world.tick(0, |_| exit(0, 0));
        world.known[0].part = part;
        assert_eq!(world.tick(799, |_| exit(0, 0)).statuses(), [producer, Ran]);
        assert_eq!(world.known[0].record.misses, 0);
        assert_eq!(
            world.tick(800, |_| exit(0, 0)).statuses(),
            [producer, Blocked]
        );
        assert_eq!(world.known[0].record.misses, u32::from(producer == Failed));
    }
}

#[test]
fn force_runs_a_fresh_section_and_its_failure_blocks_as_any_other() {
    let mut world = World::new(None, 1, [periodic(5, &[]), section(5, &[0])]);
    world.tick(0, |_| exit(0, 0));
    assert_eq!(
        world.tick(1, |_| exit(0, 0)).outcomes[0].reason,
        Reason::Fresh { age: secs(1) }
    );
    world.known[0].part = Part::Forced;
    let played = world.tick(2, |_| exit(1, 0));
    assert_eq!(
        (played.statuses(), &played.outcomes[0].due),
        (vec![Failed, Blocked], &Some(Due::Forced))
    );
    world.known[0].part = Part::WhenDue;
    assert_eq!(world.tick(3, |_| exit(0, 0)).statuses(), [Skipped, Ran]);
}

#[test]
fn a_halt_defers_what_is_due_and_keeps_its_first_reason() {
    let world = World::new(None, 1, [section(5, &[]), section(5, &[])]);
    let (mut tick, now) = (
        Tick::new(&world.plan, world.known),
        Moment {
            now: at(0),
            elapsed: secs(0),
        },
    );
    assert_eq!(
        tick.next(now),
        Some(Step::Start {
            section: 0,
            due: Due::EveryTick,
            allowed: secs(5)
        })
    );
    assert_eq!(
        (
            tick.next(now),
            tick.record(0).last_run.map(|run| run.status)
        ),
        (None, Some(None))
    );
    tick.halt(Halt::LeaseLost);
    tick.halt(Halt::Signal(15));
    tick.finish(0, Exited::Code(0), secs(1), at(1));
    assert_eq!(tick.next(now), Some(Step::Settled { section: 1 }));
    assert_eq!(
        tick.outcome(1).unwrap().reason,
        Reason::Halted(Halt::LeaseLost)
    );
}

#[test]
fn a_section_whose_runner_dies_under_it_has_had_its_turn() {
    let mut world = World::new(None, 1, [section(5, &[])]);
    (world.known[0].record.queued, world.known[0].record.waits) = (true, 4);
    let mut tick = Tick::new(&world.plan, world.known);
    tick.next(Moment {
        now: at(0),
        elapsed: secs(0),
    });
    assert_eq!((tick.record(0).queued, tick.record(0).waits), (false, 0));
}

/// The verdicts of ticks at `times` on which the section exits 75, after a success at `succeeded`.
fn graceful_ticks<const N: usize>(
    section: Section,
    succeeded: Option<u64>,
    times: [u64; N],
) -> [Verdict; N] {
    let mut world = World::new(None, 1, [section]);
    succeeded.inspect(|&time| drop(world.tick(time, |_| exit(0, 0))));
    times.map(|time| world.tick(time, |_| exit(75, 0)).verdict)
}

#[test]
fn stalling_takes_two_misses_and_data_over_twice_its_interval() {
    use Verdict::{Ok, Stalled};
    assert_eq!(
        graceful_ticks(periodic(5, &[]), Some(0), [1000, 2000, 2001]),
        [Ok, Ok, Stalled]
    );
    assert_eq!(
        graceful_ticks(periodic(5, &[]), Some(0), [9000, 9001]),
        [Ok, Stalled]
    );
    assert_eq!(
        graceful_ticks(periodic(5, &[]), None, [500, 2500, 2501]),
        [Ok, Ok, Stalled]
    );
    assert_eq!(
        graceful_ticks(section(5, &[]), Some(0), [1, 2, 3]),
        [Ok, Ok, Stalled]
    );
    let hourly = Cadence::Schedule(Schedule::parse("0 * * * *", &Zone::utc()).unwrap());
    let hourly = Section {
        cadence: hourly,
        ..section(5, &[])
    };
    assert_eq!(
        graceful_ticks(hourly, Some(0), [3600, 7199, 7200]),
        [Ok, Ok, Stalled]
    );
}

#[test]
fn a_record_from_a_clock_that_was_ahead_cannot_put_off_stalling() {
    use Verdict::{Ok, Stalled};
    assert_eq!(
        graceful_ticks(periodic(5, &[]), Some(90_000), [0, 2000, 2001]),
        [Ok, Ok, Stalled]
    );
    assert_eq!(
        graceful_ticks(periodic(5, &[]), None, [90_000, 0, 2001]),
        [Ok, Ok, Stalled]
    );
}

#[test]
fn a_hog_that_always_exits_75_yields_its_place_and_turns_stalled() {
    let mut world = World::new(
        Some(budget(570)),
        1,
        [periodic(540, &[]), periodic(100, &[])],
    );
    let mut tick = |time| world.tick(time, |section| [exit(75, 530), exit(0, 1)][section].clone());
    let played = tick(0);
    assert_eq!(
        (played.statuses(), played.verdict),
        (vec![Graceful, Deferred], Verdict::Ok)
    );
    let played = tick(600);
    assert_eq!((played.order(), played.verdict), (vec![1, 0], Verdict::Ok));
    assert_eq!(
        [tick(1200).verdict, tick(1800).verdict],
        [Verdict::Ok, Verdict::Stalled]
    );
}

#[test]
fn a_success_is_dated_from_its_start_and_clears_what_was_owed() {
    let mut world = World::new(None, 1, [periodic(50, &[])]);
    world.tick(0, |_| exit(3, 2));
    world.tick(100, |_| exit(0, 40));
    let record = world.known[0].record.clone();
    assert_eq!(
        (record.last_success, record.misses, record.due_since),
        (Some(at(100)), 0, None)
    );
    assert_eq!(
        record.last_run.map(|run| (run.took, run.status)),
        Some((secs(40), Some(Ran)))
    );
    assert_eq!(record.last_status, Some(Ran));
    let error = record.last_error.as_ref().unwrap();
    assert_eq!((error.at, &*error.reason), (at(2), "exit 3 after 2s"));

    world.tick(200, |_| exit(0, 0));
    assert_eq!(
        world.known[0].record, record,
        "a fresh section has nothing to write"
    );
    assert_eq!(
        serde_json::from_str::<Record>(&serde_json::to_string(&record).unwrap()).unwrap(),
        record
    );
}

#[test]
fn the_latest_successes_and_timeouts_are_the_recorded_durations() {
    let mut world = World::new(None, 1, [section(50, &[])]);
    (1..=20).for_each(|seconds| drop(world.tick(seconds * 100, |_| exit(0, seconds))));
    world.tick(3000, |_| exit(1, 33));
    world.tick(3100, |_| (Exited::TimedOut, secs(50)));
    let expected = Vec::from_iter((2..=20).chain([50]).map(|seconds| seconds * 1000));
    assert_eq!(world.known[0].record.durations_ms, expected);
}
