//! Which firings a tick answers for: boundaries, policies, caps, the mirror and replays.

use super::*;
use crate::Cap;

#[test]
fn twelve_hours_of_minutes_are_one_run_for_720_firings() {
    let mut life = Life::since("00:00", "* * * * *", CatchUp::Once);
    let plan = life.plan("12:00");
    assert_eq!(
        (plan.firings, plan.slot, plan.runs_left()),
        (720, Some(at("12:00")), 1)
    );
    let delivered = Tally {
        delivered: 720,
        ..Tally::default()
    };
    assert_eq!(life.tick("12:00", &[]), (vec![at("12:00")], delivered));
    assert_eq!(life.history(), [(Outcome::Ok, 720)]);
}

#[test]
fn once_runs_the_latest_firing_of_each_schedule() {
    let mut life = Life::unseen(HOURLY, CatchUp::Once);
    life.spec.timetable = timetable(&[HOURLY, "30 9 * * *", "0 11 * * *"], &[]);
    life.tick("07:30", &[]);
    let plan = life.plan("11:30");
    assert_eq!((plan.firings, plan.runs_left()), (5, 2));
    assert_eq!(life.slots("11:30"), ["09:30", "11:00"].map(at));
}

#[test]
fn each_runs_oldest_first_and_one_that_stays_owed_holds_back_the_rest() {
    let mut life = Life::since("08:00", HOURLY, CatchUp::Each);
    assert_eq!(life.plan("11:30").runs_left(), 3);
    let (slots, tally) = life.tick("11:30", &[End::Done, End::Failed]);
    assert_eq!((slots, tally.owed), (["09:00", "10:00"].map(at).into(), 2));
    assert_eq!(life.record().cursor, at("09:00"));
}

#[test]
fn none_keeps_a_firing_for_just_under_one_tick_and_loses_nothing() {
    for (now, owed, expired) in [("10:04:59.999", 1, 1), ("10:05", 0, 2)] {
        let plan = Life::since("08:30", HOURLY, CatchUp::None).plan(now);
        assert_eq!(
            plan.tally(),
            Tally {
                owed,
                expired,
                ..Tally::default()
            }
        );
        assert!(!plan.clamped);
    }
}

#[test]
fn a_cap_keeps_a_firing_for_just_under_its_length_and_only_the_jobs_own_excuses_the_loss() {
    let length = Duration::from_hours(2);
    for (cap, excused) in [
        (Cap::UselessAfter(length), true),
        (Cap::Limit(length), false),
    ] {
        let mut life = Life::since("12:00", "0 16 * * FRI", CatchUp::Once);
        life.spec.cap = cap;
        for (now, owed, expired) in [("17:59:59.999", 1, 0), ("18:00", 0, 1)] {
            let (plan, lost) = (life.plan(now), if excused { 0 } else { expired });
            assert_eq!(
                plan.tally(),
                Tally {
                    owed,
                    expired,
                    lost,
                    ..Tally::default()
                }
            );
            assert!(plan.clamped);
        }
    }
}

#[test]
fn the_derived_cap_is_a_day_or_the_longest_gap_so_a_run_always_covers_what_expires() {
    for (schedule, owed, expired) in [(HOURLY, 24, 26 * 24 - 24), ("0 16 * * FRI", 1, 3)] {
        for (catch_up, lost) in [(CatchUp::Once, 0), (CatchUp::Each, expired)] {
            let plan = Life::since("04T12:30", schedule, catch_up).plan("30T12:30");
            assert_eq!(
                plan.tally(),
                Tally {
                    owed,
                    expired,
                    lost,
                    ..Tally::default()
                }
            );
        }
    }
}

#[test]
fn a_first_tick_owes_the_last_period_and_nothing_earlier() {
    for (now, owed) in [("09:04:59.999", 1), ("09:05", 0), ("08:59", 0)] {
        let plan = Life::unseen(DAILY, CatchUp::Once).plan(now);
        assert_eq!(
            (plan.tally(), plan.source),
            (
                Tally {
                    owed,
                    ..Tally::default()
                },
                Source::Floor
            )
        );
    }
}

#[test]
fn a_hint_is_widened_to_the_floor_and_what_it_doubts_is_run_only_if_sub_daily() {
    let source = Source::Outside("github");
    for (schedule, done, doubtful, since, owed, uncertain) in [
        (HOURLY, "07:30", "10:30", "07:30", 5, 0),
        (DAILY, "07:30", "08:59", "07:30", 1, 0),
        (DAILY, "07:30", "09:00", "07:30", 0, 1),
        ("0 12 * * *", "12:01", "12:01", "11:57", 1, 0),
    ] {
        let life = Life::unseen(schedule, CatchUp::Once);
        let hint = Some(Hint::new(source, at(done), at(doubtful)));
        let plan = life.plan_at(&Tick {
            hint,
            ..life.moment("12:02")
        });
        assert_eq!(
            (plan.window.since(), plan.source.to_string()),
            (at(since), "github".to_owned())
        );
        assert_eq!(
            plan.tally(),
            Tally {
                owed,
                uncertain,
                lost: uncertain,
                ..Tally::default()
            }
        );
    }
}

#[test]
fn a_second_targets_first_tick_owes_its_sweeps_the_last_period() {
    let hint = Some(Hint::new(Source::OtherTarget, at("09:01"), at("09:02")));
    for (schedule, owed) in [(HOURLY, 1), (DAILY, 0)] {
        let life = Life::unseen(schedule, CatchUp::Once);
        assert_eq!(
            life.plan_at(&Tick {
                hint,
                ..life.moment("09:02")
            })
            .tally()
            .owed,
            owed
        );
    }
}

#[test]
fn a_replay_ignores_the_cap_the_policys_expiry_and_what_was_done() {
    for (catch_up, slots) in [
        (CatchUp::Each, &["03T09:00", "04T09:00", "09:00"][..]),
        (CatchUp::None, &["09:00"]),
    ] {
        let mut life = Life::since("12:00", DAILY, catch_up);
        let plan = life.plan_at(&Tick {
            replay: Some(at("02T12:00")),
            ..life.moment("12:30")
        });
        assert_eq!((plan.firings, plan.source), (3, Source::Replay));
        let (made, tally) = life.carry_out(plan, &[]);
        assert!(made.into_iter().eq(slots.iter().copied().map(at)));
        assert_eq!(
            tally,
            Tally {
                delivered: 3,
                ..Tally::default()
            }
        );
        assert!(life.history().iter().all(|row| *row == (Outcome::Ok, 0)));
    }
}

#[test]
fn a_replay_counts_what_it_passes_over() {
    for (catch_up, lost) in [(CatchUp::Once, 0), (CatchUp::Each, 3)] {
        let life = Life::since("06:30", HOURLY, catch_up);
        let plan = life.plan_at(&Tick {
            replay: Some(at("09:30")),
            ..life.moment("10:30")
        });
        assert_eq!(
            plan.tally(),
            Tally {
                expired: 3,
                owed: 1,
                lost,
                ..Tally::default()
            }
        );
    }
}

#[test]
fn a_replay_answers_back_to_the_last_success_or_its_own_start() {
    let mut life = Life::since("06:30", HOURLY, CatchUp::Once);
    life.tick("07:30", &[]);
    for (since, previous) in [("09:30", "07:00"), ("07:00", "07:00"), ("05:30", "05:00")] {
        let plan = life.plan_at(&Tick {
            replay: Some(at(since)),
            ..life.moment("10:30")
        });
        let reach = plan.reach(plan.next_attempt().unwrap());
        assert_eq!(reach.previous_slot(&life.spec.timetable), at(previous));
    }
}

#[test]
fn a_replay_leaves_a_job_that_is_switched_off() {
    let mut life = Life::since("06:30", HOURLY, CatchUp::Once);
    life.spec.enabled = false;
    let plan = life.plan_at(&Tick {
        replay: Some(at("05:30")),
        ..life.moment("10:30")
    });
    assert_eq!(plan.next_attempt(), None);
}

#[test]
fn a_mirrored_firing_is_never_the_slot() {
    let mut life = Life::unseen(HOURLY, CatchUp::Once);
    life.spec.timetable = timetable(&[HOURLY], &["0 10 * * *", "30 9 * * *"]);
    life.tick("07:30", &[]);
    let tally = Tally {
        delivered: 2,
        mirrored: 1,
        ..Tally::default()
    };
    assert_eq!(life.tick("10:30", &[]), (vec![at("09:00")], tally));
    assert_eq!(life.history(), [(Outcome::Ok, 2), (Outcome::Mirrored, 1)]);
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
    assert!(split.is_wholly_mirrored(now) && !Timetable::default().is_wholly_mirrored(now));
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
fn jitter_holds_a_firing_back_until_its_instant_and_does_not_make_it_late() {
    for catch_up in [CatchUp::Once, CatchUp::Each, CatchUp::None] {
        let mut life = Life::since("08:00", DAILY, catch_up);
        let (schedule, most) = (DAILY.parse().unwrap(), Duration::from_hours(12));
        life.spec.jitter = timewindow::Jitter::new(most, &schedule).unwrap();
        life.spec.cap = crate::Cap::Limit(PERIOD);
        let due = (life.spec.jitter.apply(&schedule, 0, "job", at("09:00"))).at;
        assert!(at("09:10") < due);

        let early = life.plan_at(&Tick::at(timestamp::just_before(due), PERIOD));
        assert_eq!(
            (early.next_attempt(), early.tally()),
            (None, Tally::default())
        );
        assert_eq!(early.waking(early.now(), PERIOD), Some(due));
        life.record = Some(early.into_record());
        let attempt = life.plan_at(&Tick::at(due, PERIOD)).next_attempt();
        assert_eq!(attempt.map(|attempt| attempt.slot()), Some(at("09:00")));
    }
}

#[test]
fn with_no_memory_a_tick_leaves_out_the_slot_that_the_one_before_waited_for() {
    let life = Life::unseen(DAILY, CatchUp::Once);
    for (now, owed) in [("09:04:54.999", 1), ("09:04:55", 0)] {
        let tick = Tick {
            forgetful: true,
            ..life.moment(now)
        };
        assert_eq!(life.plan_at(&tick).tally().owed, owed, "{now}");
    }
}

#[test]
fn with_no_memory_exactly_one_tick_makes_a_jittered_firing() {
    let mut life = Life::unseen(DAILY, CatchUp::Once);
    life.spec.jitter = life.spec.timetable.jitter(Duration::from_hours(12));
    let ticks = (0..200).map(|count| Tick {
        forgetful: true,
        ..Tick::at(timestamp::add(at("08:59:58"), PERIOD * count), PERIOD)
    });
    let owed = ticks.map(|tick| life.plan_at(&tick).tally().owed);
    assert_eq!(owed.sum::<u64>(), 1);
}

#[test]
fn a_delayed_firing_is_due_once_when_its_delay_ends_with_or_without_memory() {
    for catch_up in [CatchUp::Once, CatchUp::Each, CatchUp::None] {
        for forgetful in [false, true] {
            let mut life = Life::since("08:00", DAILY, catch_up);
            life.spec.delay = Duration::from_mins(62);
            let waking = life.plan("09:30").waking(at("09:30"), PERIOD);
            assert_eq!(waking, Some(at("10:02")));
            for (now, runs) in [("09:00", 0), ("10:01:59", 0), ("10:02", 1), ("10:07", 0)] {
                life.record.take_if(|_| forgetful);
                life.previous.take_if(|_| forgetful);
                let tick = Tick {
                    forgetful,
                    ..life.moment(now)
                };
                let (slots, _) = life.carry_out(life.plan_at(&tick), &[]);
                assert_eq!(slots, vec![at("09:00"); runs], "{now}");
            }
        }
    }
}

#[test]
fn with_no_memory_a_watch_with_an_end_owes_only_what_the_one_before_did_not_reach() {
    let life = Life::unseen(DAILY, CatchUp::Once);
    for (forgetful, minutes, now, owed) in [
        (true, 3, "09:01:59", 1),
        (true, 3, "09:02", 0),
        (true, 9, "09:00", 0),
        (false, 3, "09:04:59", 1),
    ] {
        let tick = Tick {
            forgetful,
            stay: Stay::For(Duration::from_mins(minutes)),
            ..life.moment(now)
        };
        assert_eq!(life.plan_at(&tick).tally().owed, owed, "{now}");
    }
}
