//! What happens between two ticks: the clock moves, and jobs are added, edited, paused or switched off.

use super::*;

fn pause(since: &str, until: Option<&str>) -> Pause {
    Pause {
        since: at(since),
        until: until.map(at),
        reason: None,
    }
}

#[test]
fn a_slot_that_was_run_stays_done_however_far_the_clock_is_set_back() {
    for back_to in ["08:58:40", "08:00", "04T10:00"] {
        let mut life = Life::since("08:50", DAILY, CatchUp::Once);
        assert_eq!(life.slots("09:00:10"), [at("09:00")]);
        for time in [back_to, "08:59", "09:00:10", "09:30"] {
            assert_eq!(life.slots(time), [], "{back_to}, then {time}");
        }
        assert_eq!(life.slots("06T09:00"), [at("06T09:00")]);
    }
}

#[test]
fn a_cursor_is_ahead_only_past_one_tick() {
    let life = Life::since("12:05", HOURLY, CatchUp::Once);
    assert_eq!(life.plan("12:00").ahead, None);
    assert_eq!(life.plan("11:59:59").ahead, Some(Duration::from_secs(301)));
}

#[test]
fn a_clock_that_was_ahead_for_a_tick_silences_nothing_and_leaves_no_false_loss() {
    for (catch_up, wrong) in [
        (CatchUp::Once, "12:30"),
        (CatchUp::Once, "30T12:30"),
        (CatchUp::Each, "30T12:30"),
    ] {
        let mut life = Life::since("08:30", HOURLY, catch_up);
        let early = life.slots(wrong);
        assert_eq!(life.slots("09:20"), [at("09:00")], "{wrong}");
        assert!(life.record().lost.is_empty());
        let later = ["10:00", "11:00", "12:00", "13:00"]
            .map(|time| life.slots(time))
            .concat();
        assert_eq!(
            later.len(),
            if early == [at("12:00")] { 3 } else { 4 },
            "{wrong}"
        );
    }
}

#[test]
fn a_first_tick_on_a_clock_that_is_ahead_silences_nothing() {
    let mut life = Life::unseen(HOURLY, CatchUp::Once);
    assert_eq!(life.slots("12:01"), [at("12:00")]);
    assert_eq!(
        ["09:01", "11:01", "12:01"].map(|time| life.slots(time).len()),
        [1, 1, 0]
    );
}

#[test]
fn a_cursor_over_a_day_ahead_is_never_waited_for() {
    for (cursor, runs) in [("06T09:01", 0), ("06T09:01:01", 1)] {
        assert_eq!(
            Life::since(cursor, HOURLY, CatchUp::Once)
                .slots("09:01")
                .len(),
            runs
        );
    }
}

#[test]
fn only_a_jump_of_over_a_day_to_where_the_clock_was_shows_that_it_was_behind() {
    for (before, uncertain) in [("04T09:30", 0), ("04T09:29:59", 24)] {
        let mut life = Life::since("09:30", HOURLY, CatchUp::Once);
        life.tick("01T09:30", &[]);
        life.tick(before, &[]);
        assert_eq!(life.tick("09:30", &[]).1.uncertain, uncertain);
    }
}

#[test]
fn a_slot_that_is_being_tried_keeps_its_count_when_the_clock_is_set_back() {
    let mut life = Life::since("08:58", "* * * * *", CatchUp::Once);
    life.tick("09:00:10", &[End::Failed]);
    assert_eq!(life.slots("08:59:30"), []);
    assert_eq!(life.plan("09:00:50").next_attempt().unwrap().number, 2);
    assert_eq!(life.tick("08:50", &[]).1.given_up, 2);
}

#[test]
fn an_added_job_runs_what_is_sub_daily_or_recent_and_doubts_the_rest() {
    for (schedule, previous, now, owed, uncertain) in [
        (HOURLY, "07:30", "09:30", 2, 0),
        (DAILY, "07:30", "09:04:59", 1, 0),
        (DAILY, "07:30", "09:05", 0, 1),
        // Under its old name, the previous tick may have made it.
        (DAILY, "09:00", "09:01", 0, 0),
    ] {
        let life = Life {
            previous: Some(at(previous)),
            ..Life::unseen(schedule, CatchUp::Once)
        };
        let plan = life.plan(now);
        assert_eq!(
            plan.tally(),
            Tally {
                owed,
                uncertain,
                lost: uncertain,
                ..Tally::default()
            }
        );
        assert_eq!(plan.source, Source::PreviousTick);
    }
}

#[test]
fn an_edited_schedule_owes_nothing_from_before_the_previous_tick() {
    for (previous, runs) in [("11T09:00", 0), ("11T08:59", 1)] {
        let mut life = Life::since("10T08:00", "0 9 10 * *", CatchUp::Once);
        life.tick("10T09:01", &[]);
        // A cursor that passes no firing is not stored.
        life.previous = Some(at(previous));
        life.spec.timetable = timetable(&["0 9 11 * *"], &[]);
        assert_eq!(life.slots("12T09:00").len(), runs);
    }
}

#[test]
fn what_was_owed_at_an_edit_stays_owed_if_the_new_schedule_has_it_and_is_on_record_if_not() {
    for (old, new, expected) in [
        (
            DAILY,
            "0 9,21 * * *",
            Tally {
                owed: 1,
                ..Tally::default()
            },
        ),
        (
            DAILY,
            "0 8 * * *",
            Tally {
                uncertain: 1,
                lost: 1,
                ..Tally::default()
            },
        ),
        (
            HOURLY,
            "45 * * * *",
            Tally {
                skipped: 1,
                ..Tally::default()
            },
        ),
    ] {
        let mut life = Life::since("08:30", old, CatchUp::Once);
        life.tick("09:01", &[End::Refused]);
        life.spec.timetable = timetable(&[new], &[]);
        assert_eq!(life.plan("09:30").tally(), expected, "{new}");
    }
}

#[test]
fn a_firing_across_a_change_of_the_mirror_is_run_if_sub_daily_and_uncertain_if_not() {
    for (schedule, runs) in [(HOURLY, 1), (DAILY, 0)] {
        for (before, after) in [(&[schedule][..], &[][..]), (&[], &[schedule])] {
            let mut life = Life::unseen(schedule, CatchUp::Once);
            life.spec.timetable = timetable(&[schedule], before);
            life.tick("08:30", &[]);
            life.spec.timetable = timetable(&[schedule], after);
            life.tick("09:01", &[End::Refused]);
            assert_eq!(
                (life.slots("09:02").len(), life.record().lost_firings()),
                (runs, 1 - runs as u64)
            );
            assert_eq!(life.slots("06T09:01").len(), before.len());
        }
    }
}

#[test]
fn a_firing_that_the_mirror_may_not_yet_have_made_when_the_job_left_it_is_uncertain() {
    for (schedule, last_seen, after, lost) in [
        (DAILY, "09:59:59", &[][..], 1),
        (DAILY, "10:00", &[], 0),
        (DAILY, "09:30", &["0 9 * * 0-6", "0 9 1 * *"], 0),
        ("0 9,21 * * *", "09:59:59", &[], 0),
    ] {
        let mut life = Life::unseen(schedule, CatchUp::Once);
        life.spec.timetable = timetable(&[schedule], &[schedule]);
        life.tick("08:30", &[]);
        life.tick(last_seen, &[]);
        life.spec.timetable = timetable(&[schedule], after);
        assert_eq!(life.tick("11:00", &[]).1.lost, lost, "{last_seen}");
        assert_eq!(life.tick("11:05", &[]), (vec![], Tally::default()));
        assert_eq!(life.record().lost_firings(), lost);
    }
}

#[test]
fn respelling_the_mirror_puts_nothing_in_doubt() {
    let mut life = Life::unseen(DAILY, CatchUp::Once);
    life.spec.timetable = timetable(&[DAILY], &[DAILY]);
    life.tick("08:30", &[]);
    life.spec.timetable = timetable(&[DAILY], &["0 9 * * 0-6"]);
    assert_eq!(
        life.tick("09:01", &[]).1,
        Tally {
            mirrored: 1,
            ..Tally::default()
        }
    );
}

#[test]
fn a_job_that_was_switched_off_owes_nothing_for_that_time() {
    for (back, uncertain) in [("08T08:00", 0), ("08T10:00", 1)] {
        let mut life = Life::since("08:30", DAILY, CatchUp::Once);
        life.spec.enabled = false;
        life.tick("09:01", &[]);
        life.previous = Some(at("07T12:00"));
        life.spec.enabled = true;
        assert_eq!(
            (life.slots(back), life.record().lost_firings()),
            (vec![], uncertain)
        );
        assert_eq!(life.history()[0], (Outcome::Skipped, 3));
    }
}

#[test]
fn paused_firings_are_one_row_and_not_owed_even_if_no_tick_saw_the_pause() {
    for ticks in [&["10:01", "11:01"][..], &[]] {
        let mut life = Life::since("08:30", HOURLY, CatchUp::Each);
        life.controls.pauses = vec![pause("08:40", None)];
        ticks
            .iter()
            .for_each(|time| assert_eq!(life.slots(time), []));
        life.controls.pauses.push(pause("11:00", Some("11:00")));
        assert_eq!(life.slots("12:01"), [at("12:00")]);
        assert_eq!(life.history(), [(Outcome::Paused, 3), (Outcome::Ok, 1)]);
    }
}

#[test]
fn what_was_owed_before_a_pause_waits_for_its_end() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.controls.pauses = vec![pause("09:00", Some("11:30"))];
    assert_eq!(
        life.tick("11:29:59", &[]),
        (
            vec![],
            Tally {
                owed: 1,
                ..Tally::default()
            }
        )
    );
    assert_eq!(life.slots("11:30"), [at("09:00")]);
    assert_eq!(life.history(), [(Outcome::Ok, 1), (Outcome::Paused, 2)]);
}

#[test]
fn paused_firings_are_counted_as_such() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.controls.pauses = vec![pause("08:40", None)];
    assert_eq!(
        life.plan("10:30").tally(),
        Tally {
            paused: 2,
            ..Tally::default()
        }
    );
}

#[test]
fn a_slot_that_was_only_refused_is_not_given_up_when_the_clock_is_set_back() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once);
    life.tick("09:01", &[End::Refused]);
    assert_eq!(life.tick("08:40", &[]).1, Tally::default());
    assert_eq!(life.slots("09:01"), [at("09:00")]);
}

#[test]
fn a_new_target_puts_a_daily_firing_in_doubt_and_an_unknown_one_does_not() {
    for (target, uncertain) in [(Some("new"), 1), (Some(""), 0), (None, 0)] {
        let mut life = Life::since("08:00", DAILY, CatchUp::Once);
        life.spec.target = target.map(str::to_owned);
        assert_eq!(life.tick("09:30", &[]).1.uncertain, uncertain);
        assert_eq!(life.slots("06T09:30"), [at("06T09:00")]);
    }
}

#[test]
fn what_was_owed_when_the_job_joined_the_mirror_stays_its_own_until_all_of_it_is_done() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Each);
    life.spec.timetable = timetable(&[HOURLY], &[HOURLY]);
    life.tick("10:01", &[End::Done, End::Refused]);
    assert_eq!(life.slots("10:02"), [at("10:00")]);
    assert_eq!(life.slots("11:01"), []);
}

#[test]
fn a_leap_is_reopened_only_while_some_of_it_is_still_to_come() {
    let mut life = Life::since("12:30", HOURLY, CatchUp::Once);
    life.record.as_mut().unwrap().leap = Some(Window::new(at("08:30"), at("12:00")));
    assert_eq!(life.plan("11:59:59").boundary, at("08:30"));
    assert_eq!(life.plan("12:00").boundary, at("12:30"));
}

#[test]
fn a_success_clears_what_was_lost_while_the_clock_was_ahead() {
    let mut life = Life::since("08:30", HOURLY, CatchUp::Once).attempts(1);
    life.tick("12:30", &[End::Failed]);
    assert_ne!(life.plan("09:20").record().lost, []);
    assert_eq!(life.slots("09:20"), [at("09:00")]);
    assert_eq!(life.record().lost, []);
}

#[test]
fn each_kind_of_doubt_has_its_own_reason_and_only_a_takeover_skips_a_sweep_with_one_attempt() {
    let mut reasons = std::collections::BTreeSet::new();
    for (source, skipped) in [
        (Source::PreviousTick, 0),
        (Source::OtherTarget, 0),
        (Source::Outside("github"), 0),
        (Source::Floor, 1),
    ] {
        let hint = Some(Hint::new(source, at("08:30"), at("09:01")));
        let tick = Tick {
            hint,
            ..Tick::at(at("09:30"), PERIOD)
        };
        let plan = |schedule, attempts| {
            Life::unseen(schedule, CatchUp::Once)
                .attempts(attempts)
                .plan_at(&tick)
        };
        assert!(reasons.insert(plan(DAILY, 1).why_lost().unwrap().to_owned()));
        assert_eq!(
            [1, 2].map(|attempts| plan(HOURLY, attempts).tally().skipped),
            [skipped, 0]
        );
    }
}
