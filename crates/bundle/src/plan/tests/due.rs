//! Freshness by the runner's own record, and by published keys.

use timewindow_runner::CatchUp;

use super::super::{Due, Fault, Judgement, Note, Part, Published, Stamp};
use super::*;
use Stamp::{At, Missing, Untimed};
use Status::{Deferred, Ran, Skipped};

fn keyed() -> Section {
    let [freshness, canonical, completion] =
        ["meta", "data", "done"].map(|key| Some(key.to_owned()));
    Section {
        keys: Keys {
            freshness: Vec::from_iter(freshness),
            canonical,
            completion,
            may_be_quiet: false,
        },
        ..periodic(500, &[])
    }
}

fn judge(section: Section, note: &Note, published: Published, now: Timestamp) -> Judgement {
    let World {
        bundle, mut known, ..
    } = World::new(None, 1, [section]);
    (known[0].note, known[0].published) = (note.clone(), published);
    Judgement::of(&bundle.sections[0], &known[0], now)
}

fn fault(key: &str, fault: Fault) -> Option<Due> {
    Some(Due::Key {
        key: key.to_owned(),
        fault,
    })
}

/// One keyed section, whose clock key is set with `stamp`.
struct Job(World);

impl Job {
    fn new(stamp: Stamp) -> Self {
        let mut job = Self(World::new(Some(budget(570)), 1, [keyed()]));
        job.stamp(stamp);
        job
    }

    fn stamp(&mut self, stamp: Stamp) {
        self.0.known[0].published.clock = Some(stamp);
    }

    /// A tick on which the job, if it runs, takes 10 s.
    fn tick(&mut self, time: u64, code: i32) -> (Option<Due>, Verdict) {
        let played = self.0.tick(time, |_| exit(code, 10));
        (played.outcomes[0].due.clone(), played.verdict)
    }
}

#[test]
fn the_runners_own_record_is_fresh_under_four_fifths_of_the_interval() {
    let record = Note {
        last_success: Some(at(1000)),
        ..Note::default()
    };
    let judge = |note, now| judge(periodic(5, &[]), note, Published::default(), now);
    assert_eq!(judge(&record, at(1800) - NANOSECOND).due, None);
    assert_eq!(
        judge(&record, at(1800)).due,
        Some(Due::Stale { age: secs(800) })
    );
    assert_eq!(judge(&record, at(940)).due, None);
    let future = judge(&record, at(939));
    assert_eq!(
        (future.due, future.made_at),
        (Some(Due::Future { ahead_by: secs(61) }), None)
    );
    assert_eq!(
        judge(&Note::default(), at(0)).due,
        Some(Due::NeverSucceeded)
    );
}

#[test]
fn each_key_can_make_a_section_due() {
    let (now, millis) = (at(1000), Duration::from_millis);
    let clock = now + millis(500);
    for (clock, canonical, completion, due) in [
        (At(now), Untimed, At(now), None),
        (At(at(200) + NANOSECOND), Untimed, At(now), None),
        (
            At(at(200)),
            Untimed,
            At(now),
            Some(Due::Stale { age: secs(800) }),
        ),
        (Missing, Untimed, At(now), fault("meta", Fault::Missing)),
        (Untimed, Untimed, At(now), fault("meta", Fault::Unreadable)),
        (At(at(1060)), Untimed, At(at(1060)), None),
        (
            At(at(1060) + NANOSECOND),
            Untimed,
            At(now),
            fault("meta", Fault::Future),
        ),
        (At(now), Missing, At(now), fault("data", Fault::Missing)),
        (At(now), Untimed, Missing, fault("done", Fault::Missing)),
        (At(now), Untimed, Untimed, fault("done", Fault::Unreadable)),
        (At(now), Untimed, At(at(1061)), fault("done", Fault::Future)),
        (At(clock), Untimed, At(clock), None),
        (At(clock), Untimed, At(clock + millis(1)), None),
        (
            At(clock),
            Untimed,
            At(clock - millis(1)),
            fault("done", Fault::OlderThanClock),
        ),
        // Written in whole seconds, it may well be the later of the two.
        (At(clock), Untimed, At(now), None),
        (
            At(clock),
            Untimed,
            At(at(999)),
            fault("done", Fault::OlderThanClock),
        ),
    ] {
        let published = Published {
            clock: Some(clock),
            source: 0,
            canonical: Some(canonical),
            completion: Some(completion),
        };
        let own = Note {
            last_success: Some(now),
            ..Note::default()
        };
        assert_eq!(
            judge(keyed(), &own, published, now).due,
            due,
            "{published:?}"
        );
    }
}

#[test]
fn the_clock_is_the_freshness_key_else_the_canonical_one_else_the_runners_record() {
    let all = keyed().keys;
    let two = Keys {
        freshness: Vec::new(),
        ..all.clone()
    };
    let one = Keys {
        canonical: None,
        ..two.clone()
    };
    assert_eq!(
        [&all, &two, &one].map(Keys::clock),
        [Some("meta"), Some("data"), None]
    );
    assert_eq!(
        [&all, &one, &Keys::default()].map(Keys::main),
        [Some("meta"), Some("done"), None]
    );

    let mut world = World::new(
        None,
        1,
        [Section {
            keys: one,
            ..periodic(5, &[])
        }],
    );
    world.known[0].published.completion = Some(At(at(99)));
    world.tick(100, |_| exit(0, 1));
    assert_eq!(world.tick(200, |_| exit(0, 1)).verdict, Verdict::Failed);
    world.known[0].published.completion = Some(At(at(201)));
    assert_eq!(world.tick(300, |_| exit(0, 1)).statuses(), [Skipped]);
}

#[test]
fn a_run_that_exits_0_must_advance_its_key() {
    for (after, due) in [
        (At(at(1005)), None),
        (At(at(100)), fault("meta", Fault::NotAdvanced)),
        (At(at(100) - NANOSECOND), fault("meta", Fault::NotAdvanced)),
        (
            At(at(100) + NANOSECOND),
            Some(Due::Stale {
                age: secs(1000) - NANOSECOND,
            }),
        ),
        (Missing, fault("meta", Fault::Missing)),
    ] {
        let mut job = Job::new(At(at(100)));
        assert_eq!(job.tick(1000, 0).1, Verdict::Ok);
        job.stamp(after);
        let verdict = if matches!(due, Some(Due::Key { .. })) {
            Verdict::Failed
        } else {
            Verdict::Ok
        };
        assert_eq!(job.tick(1100, 0), (due, verdict), "{after:?}");
    }
}

#[test]
fn a_key_that_was_slightly_ahead_is_advanced_by_any_other_time_from_the_run() {
    for (after, advanced) in [
        (at(1000), true),
        (at(1000) - NANOSECOND, false),
        (at(1030), false),
    ] {
        let mut job = Job::new(At(at(1030)));
        job.0.known[0].part = Part::Forced;
        job.tick(1000, 0);
        job.stamp(At(after));
        assert_eq!(job.tick(1100, 0).1 == Verdict::Ok, advanced, "{after}");
    }
}

#[test]
fn a_key_that_goes_missing_after_it_was_seen_is_only_due() {
    let mut job = Job::new(Missing);
    job.tick(0, 0);
    job.stamp(At(at(5)));
    assert_eq!(job.tick(100, 0), (None, Verdict::Ok));
    job.stamp(Missing);
    assert_eq!(
        job.tick(200, 0),
        (fault("meta", Fault::Missing), Verdict::Ok)
    );
}

#[test]
fn a_renamed_key_is_not_held_against_the_job() {
    let mut job = Job::new(Missing);
    job.tick(0, 0);
    job.0.bundle.sections[0].keys.freshness = vec!["meta:v2".to_owned()];
    assert_eq!(
        job.tick(100, 0),
        (fault("meta:v2", Fault::Missing), Verdict::Ok)
    );
}

#[test]
fn a_broken_promise_stays_red_until_the_job_has_run_again() {
    let mut world = World::new(Some(budget(570)), 1, [section(500, &[]), keyed()]);
    world.known[1].published.clock = Some(Missing);
    world.tick(0, |_| exit(0, 1));
    for (time, status) in [(600, Deferred), (1200, Ran)] {
        let played = world.tick(time, |_| exit(0, 400));
        assert_eq!(
            (played.statuses()[1], played.verdict),
            (status, Verdict::Failed)
        );
    }
}

#[test]
fn a_time_written_by_a_run_that_then_failed_does_not_count() {
    for code in [1, 75] {
        let mut job = Job::new(At(at(100)));
        job.tick(1000, code);
        job.stamp(At(at(1005)));
        assert_eq!(job.tick(1100, code).0, fault("meta", Fault::FromFailedRun));
        // This one failed without writing, and the earlier time is no better for it.
        assert_eq!(job.tick(1200, code).0, fault("meta", Fault::FromFailedRun));
        assert_eq!(job.0.known[0].note.published, Some(at(100)));
    }
}

#[test]
fn a_time_from_before_or_well_after_a_failed_run_counts() {
    for (stamp, fresh) in [
        (at(900), true),
        (at(1070), false),
        (at(1070) + NANOSECOND, true),
    ] {
        let mut job = Job::new(At(at(900)));
        job.0.known[0].part = Part::Forced;
        job.tick(1000, 1);
        job.0.known[0].part = Part::WhenDue;
        job.stamp(At(stamp));
        assert_eq!(job.tick(1100, 0).0.is_none(), fresh, "{stamp}");
    }
}

#[test]
fn stamping_and_exiting_75_for_ever_stalls_by_the_last_good_time() {
    let mut job = Job::new(At(at(0)));
    let verdicts = [1000, 1990, 1991].map(|time| {
        let verdict = job.tick(time, 75).1;
        job.stamp(At(at(time)));
        verdict
    });
    assert_eq!(verdicts, [Verdict::Ok, Verdict::Ok, Verdict::Stalled]);
}

#[test]
fn a_retry_that_does_nothing_leaves_a_false_claim_standing() {
    let section = Section {
        keys: keyed().keys,
        ..scheduled("0 * * * *")
    };
    let mut job = Job(World::new(None, 1, [section]));
    job.stamp(At(at(0) - secs(3600)));
    assert_eq!(job.tick(0, 0).1, Verdict::Ok);
    let not_published = (fault("meta", Fault::NotAdvanced), Verdict::Failed);
    assert_eq!(job.tick(300, 75), not_published);
    assert_eq!(job.tick(600, 0), not_published);
    job.stamp(At(at(605)));
    assert_eq!(job.tick(900, 0), (None, Verdict::Ok));
}

#[test]
fn a_run_that_was_cut_off_may_have_written_until_its_timeout() {
    for (stamp, fresh) in [(at(1560), false), (at(1560) + NANOSECOND, true)] {
        let mut job = Job::new(At(at(0)));
        job.0.tick(1000, |_| (Exited::Stopped(15), secs(10)));
        job.stamp(At(stamp));
        assert_eq!(job.tick(1600, 0).0.is_none(), fresh, "{stamp}");
    }
}

#[test]
fn a_run_that_need_not_publish_may_leave_the_time_alone_but_not_publish_half() {
    for (clock, canonical, due) in [
        (At(at(100)), Untimed, None),
        (At(at(100)), Missing, None),
        (At(at(1005)), Missing, fault("data", Fault::Missing)),
        (Untimed, Untimed, fault("meta", Fault::Unreadable)),
    ] {
        let mut job = Job::new(At(at(100)));
        job.0.bundle.sections[0].keys.may_be_quiet = true;
        job.tick(1000, 0);
        job.stamp(clock);
        job.0.known[0].published.canonical = Some(canonical);
        assert_eq!(job.tick(1100, 0).0, due, "{clock:?}, {canonical:?}");
    }
}

#[test]
fn newer_data_skips_a_firing_unless_each_needs_a_run_and_one_has_started_since() {
    for (catch_up, has_started, status) in [
        (CatchUp::Once, true, Skipped),
        (CatchUp::Each, false, Skipped),
        (CatchUp::Each, true, Ran),
    ] {
        let section = with_spec(scheduled("0 1,13 * * *"), |spec| spec.catch_up = catch_up);
        let mut job = Job(World::new(None, 1, [with_key(section)]));
        job.stamp(Missing);
        job.tick(if has_started { 3600 } else { 3599 }, 1);
        job.stamp(At(at(3700)));
        assert_eq!(job.0.tick(3800, |_| exit(0, 1)).statuses(), [status]);
    }
}

#[test]
fn a_section_has_each_of_its_keys_and_no_other() {
    let has = ["meta", "data", "done", "other"].map(|key| keyed().keys.has(key));
    assert_eq!(has, [true, true, true, false]);
}

#[test]
fn a_key_from_the_future_repeats_no_slot() {
    for (stamp, status) in [(Missing, Ran), (At(at(9000)), Skipped)] {
        let mut job = Job(World::new(None, 1, [with_key(scheduled("0 1,13 * * *"))]));
        job.stamp(Missing);
        job.tick(3600, 0);
        job.stamp(stamp);
        assert_eq!(job.0.tick(3900, |_| exit(0, 1)).statuses(), [status]);
    }
}
