//! Admission, blocking, stalling, and what a tick records.

use timewindow_runner::{CatchUp, Obstacle};

use super::super::{Due, LeftOut, Moment, Note, Part, Reason, Stamp, Step};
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
        Reason::Held(Obstacle::NoTime {
            timeout: secs(300),
            left: secs(260)
        })
    );
    assert_eq!(
        Vec::from_iter(
            played
                .outcomes
                .iter()
                .map(|outcome| outcome.run().map(|run| run.took))
        ),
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
        (Part::Unfit(String::new()), Failed),
    ] {
        let mut world = World::new(None, 1, [periodic(5, &[]), section(5, &[0])]);
        world.tick(0, |_| exit(0, 0));
        world.known[0].part = part;
        assert_eq!(world.tick(799, |_| exit(0, 0)).statuses(), [producer, Ran]);
        assert_eq!(world.known[0].note.misses, 0);
        assert_eq!(
            world.tick(800, |_| exit(0, 0)).statuses(),
            [producer, Blocked]
        );
        assert_eq!(world.known[0].note.misses, u32::from(producer == Failed));
    }
}

#[test]
fn force_runs_a_fresh_section_and_its_failure_blocks_as_any_other() {
    let mut world = World::new(None, 1, [periodic(5, &[]), section(5, &[0])]);
    world.tick(0, |_| exit(0, 0));
    assert_eq!(
        world.tick(1, |_| exit(0, 0)).outcomes[0].reason,
        Reason::NotDue {
            age: Some(secs(1)),
            fault: None
        }
    );
    world.known[0].part = Part::Forced;
    let played = world.tick(2, |_| exit(1, 0));
    assert_eq!(
        (played.statuses(), &played.outcomes[0].due),
        (vec![Failed, Blocked], &Some(Due::Forced))
    );
    world.known[0].part = Part::WhenDue;
    assert_eq!(world.tick(3, |_| exit(0, 0)).statuses(), [Ran, Ran]);
}

#[test]
fn a_section_leaves_the_queue_as_it_starts_and_keeps_its_place_if_the_start_is_refused() {
    let mut world = World::new(None, 1, [section(5, &[])]);
    (world.known[0].note.queued, world.known[0].note.waits) = (true, 4);
    let mut tick = Tick::new(&world.bundle, world.known);
    let Some(Step::Start(start)) = tick.next(Moment {
        now: at(0),
        elapsed: secs(0),
    }) else {
        panic!("it is due");
    };
    assert_eq!((start.note.queued, start.note.waits), (false, 0));
    tick.finish(*start, Err(Obstacle::Stopping), at(0));
    assert_eq!(
        (tick.known[0].note.queued, tick.known[0].note.waits),
        (true, 5)
    );
}

#[test]
fn each_firing_of_a_backlog_is_admitted_and_the_backlog_starves_no_other() {
    let mut each = scheduled("0 * * * *");
    (spec(&mut each).catch_up, spec(&mut each).timeout) = (CatchUp::Each, secs(200));
    let mut world = World::new(Some(budget(570)), 1, [each, section(200, &[])]);
    let played = world.tick(4 * 3600, |_| exit(0, 200));
    assert_eq!((played.order(), played.verdict), (vec![0, 0], Verdict::Ok));
    assert_eq!(played.statuses(), [Deferred, Deferred]);
    let played = world.tick(4 * 3600 + 600, |_| exit(0, 1));
    assert_eq!(
        (played.order(), played.statuses()),
        (vec![1, 0, 0, 0], vec![Ran, Ran])
    );
}

#[test]
fn a_firing_that_is_given_up_in_a_backlog_is_not_hidden_by_the_next() {
    let mut each = scheduled("0 * * * *");
    (spec(&mut each).catch_up, spec(&mut each).attempts) = (CatchUp::Each, NonZero::<u32>::MIN);
    let (mut world, mut codes) = (World::new(None, 1, [each]), [1, 0].into_iter());
    let played = world.tick(3600, |_| exit(codes.next().unwrap(), 1));
    assert_eq!(
        (played.order(), played.statuses()),
        (vec![0, 0], vec![Failed])
    );
    assert_eq!(played.outcomes[0].lost, 1);
}

#[test]
fn a_missing_key_gets_a_schedule_no_more_runs_than_its_slot_has_attempts() {
    for (expression, code, runs) in [
        ("0 1 * * *", 0, 1),
        ("0 1 * * *", 1, 1),
        ("0 1,13 * * *", 0, 3),
        ("0 1,13 * * *", 1, 3),
    ] {
        let mut world = World::new(None, 1, [with_key(scheduled(expression))]);
        world.known[0].published.clock = Some(Stamp::Missing);
        assert_eq!(world.tick(60, |_| exit(code, 1)).statuses(), [Skipped]);
        let starts = (1..9).map(|hour| world.tick(hour * 3600, |_| exit(code, 1)).starts.len());
        assert_eq!(starts.sum::<usize>(), runs, "{expression}, exit {code}");
    }
}

#[test]
fn data_from_the_slot_on_skips_a_firing() {
    for (made, status) in [(at(3600) - NANOSECOND, Ran), (at(3600), Skipped)] {
        let mut world = World::new(None, 1, [with_key(scheduled("0 1 * * *"))]);
        world.known[0].published.clock = Some(Stamp::At(made));
        assert_eq!(world.tick(3700, |_| exit(0, 1)).statuses(), [status]);
        assert_eq!(world.known[0].plan.tally().owed, 0);
    }
}

#[test]
fn work_of_any_cadence_stalls_after_a_day() {
    use Verdict::{Ok, Stalled};
    for section in [
        scheduled("0 0 1 * *"),
        with_cadence(Cadence::Interval(secs(9_000_000)), 5, &[]),
    ] {
        assert_eq!(
            graceful_ticks(section, None, [0, 86_399, 86_400]),
            [Ok, Ok, Stalled]
        );
    }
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
    let hourly = scheduled("0 * * * *");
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
    let record = world.known[0].note.clone();
    assert_eq!(
        (record.last_success, record.misses, record.due_since),
        (Some(at(100)), 0, None)
    );
    assert_eq!(record.last_duration, Some(secs(40)));
    assert_eq!(record.last_status, Some(Ran));
    let error = world.known[0].plan.record().last_error.clone().unwrap();
    assert_eq!((error.at, &*error.message), (at(2), "exit 3 after 2s"));

    world.tick(200, |_| exit(0, 0));
    assert_eq!(
        world.known[0].note, record,
        "a fresh section has nothing to write"
    );
    assert_eq!(
        serde_json::from_str::<Note>(&serde_json::to_string(&record).unwrap()).unwrap(),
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
    assert_eq!(world.known[0].note.durations_ms, expected);
}
