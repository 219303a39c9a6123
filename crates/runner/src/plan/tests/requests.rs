//! What a retry or a backfill does to the books, and how far back each run answers.

use super::*;

fn backfill(since: &str, until: &str, again: bool) -> Request {
    Request::Backfill {
        window: Window::new(at(since), at(until)),
        again,
        name: String::new(),
    }
}

#[test]
fn a_backfill_settles_an_owed_slot_and_comes_back_to_one_that_it_gave_up() {
    let mut life = Life::since("06:30", HOURLY, CatchUp::Each).attempts(1);
    let request = || backfill("06:30", "08:30", false);
    assert_eq!(
        life.serve("08:30", request(), &[End::Failed]),
        [at("07:00")]
    );
    assert_eq!(life.record().lost_firings(), 1);
    assert_eq!(
        life.serve("08:30", request(), &[]),
        ["07:00", "08:00"].map(at)
    );
    assert_eq!(life.record().lost_firings(), 0);
}

#[test]
fn a_repeated_slot_is_not_counted_again_on_either_side_of_the_cursor() {
    let mut life = Life::since("06:30", HOURLY, CatchUp::Each);
    for since in ["07:00", "06:30", "07:00"] {
        life.serve("08:00", backfill(since, "08:00", true), &[]);
    }
    assert_eq!(
        life.history(),
        [1, 1, 0, 0].map(|firings| (Outcome::Ok, firings))
    );
}

#[test]
fn a_slot_that_was_run_ahead_is_forgotten_once_the_cursor_reaches_it() {
    let mut life = Life::since("06:30", HOURLY, CatchUp::Each);
    life.serve("08:00", backfill("07:00", "08:00", false), &[]);
    assert_eq!(life.record().done_ahead.len(), 1);
    assert_eq!(life.slots("08:00"), [at("07:00")]);
    assert_eq!(life.record().done_ahead, []);
}

#[test]
fn a_loss_is_made_up_in_part_only_while_its_timetable_is_known() {
    for (is_known, left) in [(true, 2), (false, 3)] {
        let mut life = Life::since("06:30", HOURLY, CatchUp::Each).attempts(1);
        life.tick("09:30", &[End::Failed; 3]);
        life.spec.timetable = timetable(&["0 9 * * *"], &[]);
        life.tick("09:35", &[]);
        life.record.as_mut().unwrap().former.retain(|_| is_known);
        let slots = life.serve("09:40", backfill("06:30", "09:00", false), &[]);
        assert_eq!(slots, [at("09:00")]);
        assert_eq!(life.record().lost_firings(), left);
    }
}

#[test]
fn the_last_slot_moves_on_with_a_retry_and_with_a_backfill_that_leaves_no_gap() {
    for (first, request, last_slot) in [
        (End::Done, backfill("06:00", "07:00", false), Some("07:00")),
        (End::Done, backfill("07:00", "08:00", false), Some("06:00")),
        (End::Done, backfill("04:00", "05:00", false), Some("06:00")),
        (End::Failed, backfill("06:00", "07:00", false), None),
        (End::Failed, Request::Retry, Some("08:00")),
    ] {
        let mut life = Life::since("05:30", HOURLY, CatchUp::Once).attempts(1);
        life.tick("06:01", &[first]);
        life.tick("08:01", &[End::Failed]);
        life.serve("08:30", request.clone(), &[]);
        assert_eq!(life.record().last_slot, last_slot.map(at), "{request:?}");
    }
}

#[test]
fn only_a_run_that_covers_for_others_answers_back_to_the_last_success_or_else_the_first_loss() {
    use CatchUp::{Each, Once};
    use Trigger::{Backfill, Retry, Schedule};
    for (catch_up, trigger, last_slot, reach) in [
        (Once, Schedule, Some("07:00"), Reach::Slot(at("07:00"))),
        (Once, Retry, Some("07:00"), Reach::Slot(at("07:00"))),
        (Once, Backfill, Some("07:00"), Reach::After(at("08:01"))),
        (Each, Schedule, Some("07:00"), Reach::After(at("08:01"))),
        (Once, Schedule, None, Reach::After(at("07:30"))),
        // The clock was ahead.
        (Once, Schedule, Some("09:00"), Reach::After(at("07:30"))),
    ] {
        let mut life = Life::since("07:30", HOURLY, catch_up).attempts(1);
        life.tick("08:01", &[End::Failed]);
        let mut plan = life.plan("09:01");
        plan.record_mut().last_slot = last_slot.map(at);
        let attempt = Attempt {
            trigger,
            ..plan.next_attempt().unwrap()
        };
        assert_eq!(plan.reach(attempt), reach, "{trigger} after {last_slot:?}");
    }
}

#[test]
fn a_backfill_remembers_what_it_must_pass_over_since_its_own_rows_may_push_that_out() {
    let slot = |hour: i64| at("00:00") + jiff::SignedDuration::from_hours(hour);
    let request = |hours| Request::Backfill {
        window: Window::new(slot(0), slot(hours)),
        again: false,
        name: String::new(),
    };
    let runs_after_a_break = |hours, done: &mut dyn Iterator<Item = i64>| {
        let mut life = Life::since("00:00", HOURLY, CatchUp::Each);
        let tick = Tick::at(slot(hours), PERIOD);
        life.record = Some(Record::new(tick.now));
        let open = |life: &Life| {
            let (spec, record) = (Arc::new(life.spec.clone()), life.record.clone());
            Plan::new(&spec, record, &Controls::default(), &tick)
        };
        let mut plan = open(&life);
        plan.serve(&request(hours), done.map(slot).map(Window::only).collect());
        life.carry_out(plan, &[End::Done, End::Failed]);
        let mut plan = open(&life);
        plan.serve(&request(hours), Vec::new());
        plan.runs_left()
    };
    // Slots in a row are one stretch.
    assert_eq!(runs_after_a_break(1000, &mut (4..1000)), 3);
    assert_eq!(
        runs_after_a_break(1000, &mut (4..).step_by(2).take(200)),
        799
    );
    assert_eq!(
        runs_after_a_break(1000, &mut (4..).step_by(2).take(201)),
        799
    );
}

#[test]
fn a_run_on_demand_makes_up_for_a_loss_unless_the_job_works_by_window() {
    for (works_by_window, left) in [(false, 0), (true, 1)] {
        let mut life = Life::since("08:30", DAILY, CatchUp::Once);
        life.spec.works_by_window = works_by_window;
        life.tick("09:01", &[End::Failed]);
        let mut plan = life.plan("09:10");
        let attempt = plan.unscheduled(Trigger::Demand);
        plan.imagine(attempt, Ending::done(), Duration::ZERO);
        assert_eq!(plan.record().lost_firings(), left);
    }
}
