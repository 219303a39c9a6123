//! What a failure costs: attempts, backoff, losses, and what mends them.

use super::super::losses::MOST_LOSSES;
use super::*;

#[test]
fn a_sub_daily_slot_gets_three_attempts_and_any_other_one() {
    for (schedule, attempts) in [(HOURLY, 3), (DAILY, 1)] {
        let mut life = Life::since("08:30", schedule, CatchUp::Once);
        let ticks =
            ["09:01", "09:10", "09:20", "09:30"].map(|time| life.tick(time, &[End::Failed]));
        assert_eq!(
            ticks.iter().filter(|(slots, _)| !slots.is_empty()).count(),
            attempts
        );
        assert_eq!(
            ticks[attempts - 1].1,
            Tally {
                given_up: 1,
                lost: 1,
                ..Tally::default()
            }
        );
        assert_eq!(life.history().pop(), Some((Outcome::Failed, 1)));
    }
}

#[test]
fn only_a_run_that_may_have_done_work_uses_an_attempt() {
    use End::{Abandoned, Failed, Interrupted, Postponed, Refused, TimedOut};
    for (kind, owed, failures, outcome) in [
        (Postponed, 1, 0, Outcome::Failed),
        (Refused, 1, 1, Outcome::Failed),
        (Failed, 0, 1, Outcome::Failed),
        (TimedOut, 0, 1, Outcome::TimedOut),
        (Abandoned, 0, 1, Outcome::TimedOut),
        (Interrupted, 0, 1, Outcome::Interrupted),
    ] {
        let mut life = Life::since("08:30", DAILY, CatchUp::Once);
        assert_eq!(life.tick("09:01", &[kind]).1.owed, owed);
        assert_eq!(
            (life.record().failures, life.history()),
            (failures, vec![(outcome, 1 - owed)])
        );
        assert_eq!(life.slots("09:01").len() as u64, owed, "{kind:?}");
    }
}

#[test]
fn the_backoff_doubles_and_holds_back_a_newer_slot_only_if_the_run_may_still_be_at_work() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    for (time, runs) in [
        ("09:01", 1),
        ("09:01:29.999", 0),
        ("09:01:30", 1),
        ("09:02:29.999", 0),
        ("09:02:30", 1),
    ] {
        assert_eq!(life.tick(time, &[End::Failed]).0.len(), runs, "{time}");
    }
    for (kind, runs) in [(End::TimedOut, 1), (End::Abandoned, 0)] {
        let mut life = Life::since("08:30", HOURLY, CatchUp::Once).attempts(1);
        life.tick("09:59:50", &[kind]);
        assert_eq!(life.slots("10:00").len(), runs);
        assert_eq!(life.slots("10:00:20").len(), 1 - runs);
    }
}

#[test]
fn a_backoff_can_be_waived() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.tick("09:01", &[End::Failed]);
    let mut plan = life.plan("09:01:01");
    plan.waive_backoff();
    assert_eq!(life.carry_out(plan, &[]).0, [at("09:00")]);
}

#[test]
fn a_clock_that_is_set_back_at_most_doubles_a_backoff() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.tick("09:03", &[End::Failed]);
    let hold = |time| {
        life.plan(time)
            .hold(life.plan(time).next_attempt().unwrap(), at(time))
    };
    assert_eq!(
        hold("09:02:30"),
        Some(Hold::Backoff {
            left: Duration::from_mins(1)
        })
    );
    assert_eq!(hold("09:02:29"), None);
}

#[test]
fn a_run_that_was_cut_off_has_used_its_attempt() {
    for (attempts, given_up, slots) in [(1, 1, 0), (2, 0, 1)] {
        let mut life = Life::since("08:30", HOURLY, CatchUp::Once).attempts(attempts);
        life.kill("09:01");
        // The backoff counts from the run's start, whatever is known of its tick.
        life.previous = None;
        assert!(life.plan("09:01:29").record().interrupted);
        assert!(life.slots("09:01:29").is_empty());
        assert_eq!(
            (life.history()[0], life.slots("09:01:30").len()),
            ((Outcome::Interrupted, given_up), slots)
        );
    }
}

#[test]
fn lowering_the_attempts_gives_up_a_slot_that_has_had_them() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.tick("09:01", &[End::Failed]);
    let tally = Tally {
        given_up: 1,
        lost: 1,
        ..Tally::default()
    };
    assert_eq!(life.attempts(1).tick("09:30", &[]), (vec![], tally));
}

#[test]
fn a_newer_success_clears_a_loss_unless_every_firing_counts() {
    for (catch_up, lost) in [(CatchUp::Once, 0), (CatchUp::Each, 1)] {
        let mut life = Life::since("08:30", DAILY, catch_up);
        life.tick("09:01", &[End::Failed]);
        assert_eq!(
            (life.tick("09:10", &[]).1.lost, life.record().lost_firings()),
            (0, 1)
        );
        life.tick("06T09:01", &[]);
        assert_eq!(life.record().lost_firings(), lost);
    }
}

#[test]
fn a_retry_runs_the_lost_slots_and_no_others_and_stops_at_a_failure() {
    use End::{Done, Failed};
    let mut life = Life::since("05:30", HOURLY, CatchUp::Each).attempts(1);
    life.tick("10:30", &[Failed, Failed, Done, Failed, Done]);
    assert_eq!(life.record().lost.len(), 2);
    assert_eq!(
        life.serve("10:31", Request::Retry, &[Done, Failed]),
        ["06:00", "07:00"].map(at)
    );
    assert_eq!(
        life.serve("10:31", Request::Retry, &[]),
        ["07:00", "09:00"].map(at)
    );
    assert_eq!(
        (life.record().lost_firings(), life.record().cursor),
        (0, at("10:31"))
    );
    assert_eq!(
        life.history()
            .iter()
            .map(|(_, firings)| firings)
            .sum::<u64>(),
        5
    );
}

#[test]
fn a_retry_keeps_the_original_slot_after_an_edit() {
    for catch_up in [CatchUp::Once, CatchUp::Each] {
        let mut life = Life::since("08:30", DAILY, catch_up);
        life.tick("09:01", &[End::Failed]);
        life.spec.timetable = timetable(&["45 8 * * *"], &[]);
        assert_eq!(life.serve("09:30", Request::Retry, &[]), [at("09:00")]);
        assert!(life.record().lost.is_empty());
    }
}

#[test]
fn a_dismissal_accepts_the_losses_that_were_seen_and_no_later_one() {
    let mut life = Life::since("08:30", DAILY, CatchUp::Once);
    life.tick("09:01", &[End::Failed]);
    life.controls.dismissed = Some(1);
    life.tick("09:10", &[]);
    assert_eq!(
        (life.record().lost_firings(), life.record().failures),
        (0, 0)
    );
    life.tick("06T09:01", &[End::Failed]);
    life.tick("06T09:10", &[]);
    assert_eq!(life.record().lost_firings(), 1);
    assert_eq!(
        life.history(),
        [
            (Outcome::Failed, 1),
            (Outcome::Dismissed, 0),
            (Outcome::Failed, 1)
        ]
    );
}

#[test]
fn a_record_stays_small_however_many_firings_are_lost() {
    let mut life = Life::since("00:00", "* * * * *", CatchUp::Each).attempts(1);
    life.tick("10:00", &[End::Failed, End::Done].repeat(300));
    let record = life.record();
    assert_eq!(
        (
            record.lost.len(),
            record.lost_firings(),
            record.recent.len()
        ),
        (MOST_LOSSES, 300, crate::Recent::MOST)
    );
}

#[test]
fn replaying_a_settled_slot_leaves_the_owed_one_its_count() {
    let mut life = Life::since("09:00", HOURLY, CatchUp::Each);
    life.tick("10:30", &[End::Failed]);
    let before = life.record().attempts;
    for kind in [End::Refused, End::Failed] {
        let plan = life.plan_at(&Tick {
            replay: Some(at("08:30")),
            ..life.moment("10:30")
        });
        assert_eq!(life.carry_out(plan, &[kind]).0, [at("09:00")]);
        assert_eq!(
            (life.record().attempts, life.record().failures),
            (before, 1)
        );
    }
}

#[test]
fn a_replay_that_makes_a_firing_which_was_just_given_up_loses_nothing() {
    let mut life = Life::since("08:30", DAILY, CatchUp::Once);
    life.kill("09:01");
    let plan = life.plan_at(&Tick {
        replay: Some(at("08:30")),
        ..life.moment("09:02")
    });
    assert_eq!(
        (
            life.carry_out(plan, &[]).1.lost,
            life.record().lost_firings()
        ),
        (0, 0)
    );
}

#[test]
fn work_is_stalled_after_a_day_although_older_firings_expire() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.tick("09:01", &[End::Postponed]);
    assert!(!life.plan("06T08:59:59.999").is_stalled());
    life.tick("06T09:30", &[End::Postponed]);
    assert!(life.plan("06T09:30").is_stalled());
    life.tick("06T09:40", &[]);
    assert!(!life.plan("06T10:40").is_stalled());
}

#[test]
fn a_run_that_no_schedule_asked_for_has_no_limit_and_settles_no_firing() {
    let mut life = Life::since("08:30", DAILY, CatchUp::Once);
    for (time, number) in [("09:01", 1), ("09:02", 2), ("09:03", 3)] {
        let mut plan = life.plan(time);
        let attempt = plan.unscheduled(Trigger::Interval);
        assert_eq!(
            (attempt.number, plan.hold(attempt, at(time))),
            (number, None)
        );
        plan.imagine(attempt, Ending::new(End::Failed, "why"), Duration::ZERO);
        assert_eq!(
            life.store(plan),
            Tally {
                owed: 1,
                ..Tally::default()
            }
        );
    }
    let plan = life.plan("09:04");
    let held = [Trigger::Interval, Trigger::Demand]
        .map(|why| plan.hold(plan.unscheduled(why), at("09:04")).is_some());
    assert_eq!(held, [true, false]);
}

#[test]
fn a_plan_says_why_it_lost_firings_and_hands_on_its_record() {
    let mut life = Life::since("08:30", DAILY, CatchUp::Once);
    assert_eq!(life.plan("09:01").why_lost(), None);
    life.kill("09:01");
    let plan = life.plan("09:02");
    assert!(plan.why_lost().is_some_and(|why| why.contains("died")));
    assert_eq!(plan.into_record().lost_firings(), 1);
}

#[test]
fn under_each_a_slot_that_is_given_up_holds_back_no_other_unless_it_was_asked_for() {
    let life = || Life::since("06:30", HOURLY, CatchUp::Each).attempts(1);
    assert_eq!(life().tick("09:30", &[End::Failed]).0.len(), 3);
    let mut owing = Life::since("06:30", HOURLY, CatchUp::Each);
    assert_eq!(owing.tick("09:30", &[End::Failed]).0.len(), 1);

    let mut lost = life();
    lost.tick("08:30", &[End::Failed, End::Failed]);
    let mut plan = lost.plan("09:30");
    assert_eq!(plan.runs_left(), 1);
    plan.serve(&Request::Retry, Vec::new());
    assert_eq!(plan.runs_left(), 2);
}

#[test]
fn the_job_that_waited_longest_goes_first_and_one_that_was_cut_off_last() {
    let turn = |interrupted, started: Option<&str>| {
        let last_start = started.map(at);
        Record {
            interrupted,
            last_start,
            ..Record::default()
        }
        .turn()
    };
    let order = [
        turn(false, None),
        turn(false, Some("09:00")),
        turn(false, Some("09:01")),
        turn(true, Some("08:00")),
    ];
    assert!(order.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_replay_clears_a_loss_only_if_it_reaches_it() {
    for (until, lost) in [("08:59", 1), ("09:00", 0), ("10:00", 0)] {
        let mut life = Life::since("08:30", HOURLY, CatchUp::Once).attempts(1);
        life.tick("09:01", &[End::Failed]);
        let tick = Tick {
            now: at(until),
            replay: Some(at("07:30")),
            ..life.moment("10:00")
        };
        life.carry_out(life.plan_at(&tick), &[]);
        assert_eq!(life.record().lost_firings(), lost, "{until}");
    }
}

#[test]
fn a_slot_that_is_made_in_the_midst_of_a_loss_leaves_both_sides_lost() {
    let mut life = Life::since("05:30", HOURLY, CatchUp::Each).attempts(1);
    life.tick("09:30", &[End::Failed; 4]);
    let tick = Tick {
        now: at("07:30"),
        replay: Some(at("06:30")),
        ..life.moment("09:40")
    };
    life.carry_out(life.plan_at(&tick), &[]);
    let lost = life
        .record()
        .lost
        .iter()
        .map(|loss| (loss.window.until(), loss.firings));
    assert!(lost.eq([(at("06:00"), 1), (at("09:00"), 2)]));
}

#[test]
fn a_run_is_dated_from_its_own_start_not_its_ticks_and_a_success_from_its_end() {
    let mut plan = Life::since("08:30", HOURLY, CatchUp::Once).plan("09:01");
    plan.begin(plan.next_attempt().unwrap(), at("09:04"));
    assert_eq!(plan.record().running().unwrap().started_at, at("09:04"));
    plan.end(Ending::done(), Duration::from_mins(2), at("09:30"));
    assert_eq!(plan.record().last_success, Some(at("09:06")));
}

#[test]
fn a_run_that_was_cut_off_before_it_committed_is_free_and_backs_off_from_the_fourth_time() {
    let mut life = Life::since("08:30", DAILY, CatchUp::Once);
    let mut die = |committed| {
        life.kill("09:01");
        let (spec, tick) = (Arc::new(life.spec.clone()), life.moment("09:01"));
        life.store(Plan::inquest(
            &spec,
            life.record().clone(),
            &tick,
            committed,
        ));
        let (plan, outcome) = (life.plan("09:01"), life.history().pop().unwrap().0);
        assert_eq!(life.record().recent.last(), Some(&outcome));
        let next = plan.next_attempt();
        (
            outcome,
            next.map(|next| (next.number, plan.hold(next, at("09:01")))),
        )
    };
    let left = Duration::from_secs(30);
    for hold in [None, None, None, Some(Hold::Backoff { left })] {
        assert_eq!(die(false), (Outcome::Interrupted, Some((1, hold))));
    }
    assert_eq!(die(true), (Outcome::Ok, None));
}

#[test]
fn a_slot_that_is_being_tried_holds_back_no_earlier_one_that_a_new_policy_wants() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.tick("10:00", &[End::Failed]);
    life.spec.catch_up = CatchUp::Each;
    assert_eq!(life.slots("09:59:59"), []);
    assert_eq!(life.slots("10:00")[0], at("09:00"));
}
