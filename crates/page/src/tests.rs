use std::time::Duration;

use timewindow::Window;
use timewindow_runner::{Outcome, Timetable, Trigger};

use super::*;
use crate::timeline::{Axis, Mark, Timeline};

const SLOT: Duration = Duration::from_mins(5);
const MONTH: u32 = 30 * 288;

fn now() -> Timestamp {
    "2026-03-10T12:00:00Z".parse().unwrap()
}

/// The row of `firings` that end `slots` ago.
fn row(slots: u32, firings: u32, outcome: Outcome) -> Run {
    let slot = now() - SLOT * slots;
    Run {
        id: (MONTH - slots).into(),
        window: Some(Window::ending_at(slot, SLOT * firings)),
        firings: firings.into(),
        attempt: Some(1),
        trigger: Trigger::Schedule,
        started_at: slot,
        duration_ms: Some(10),
        outcome,
        reason: None,
    }
}

fn page(runs: impl IntoIterator<Item = Run>) -> Page {
    let timetable = Timetable::new(vec!["*/5 * * * *".parse().unwrap()], Vec::new());
    let job = Job {
        view: JobView::default(),
        spec: Arc::new(Spec::new("job", timetable, SLOT)),
        runs: runs.into_iter().collect(),
        output: None,
        commands: Vec::new(),
    };
    Page {
        at: now(),
        jobs: vec![job],
        ..Page::default()
    }
}

fn month_failing_at(failure: u32) -> Page {
    let outcome = |slots| {
        if slots == failure {
            Outcome::Failed
        } else {
            Outcome::Ok
        }
    };
    page((0..MONTH).map(|slots| row(slots, 1, outcome(slots))))
}

/// Each stretch's mark and length, and the trouble before them.
fn drawn(page: &Page) -> (Vec<(Mark, usize)>, u64) {
    let line = Timeline::of(&page.jobs[0], Axis::of(page), page.at);
    let stretches = line.stretches.iter();
    let stretches = stretches.map(|stretch| (stretch.mark, stretch.cells.len()));
    (stretches.collect(), line.earlier_trouble)
}

#[test]
fn one_failure_shows_in_a_month_of_successes_on_a_small_page() {
    let page = month_failing_at(288);
    let expected = vec![(Mark::Ok, 29), (Mark::Mixed, 1), (Mark::Ok, 1)];
    assert_eq!(drawn(&page), (expected, 0));
    assert!(page.html().len() < 20_000);
}

#[test]
fn the_axis_keeps_to_what_was_read_and_earlier_trouble_is_counted() {
    let read_for_five_hours = |failure| Page {
        all_since: Some(now() - SLOT * 60),
        ..month_failing_at(failure)
    };
    let within = vec![(Mark::Failed, 1), (Mark::Ok, 47)];
    assert_eq!(drawn(&read_for_five_hours(47)), (within, 0));
    assert_eq!(drawn(&read_for_five_hours(48)), (vec![(Mark::Ok, 48)], 1));
}

#[test]
fn a_row_marks_each_firing_that_it_stands_for() {
    let mut page = page([row(2, 4, Outcome::Ok), row(6, 20, Outcome::Expired)]);
    page.jobs[0].view.waiting_since = Some(now() - SLOT);
    let expected = [
        (Mark::Unrun, 20),
        (Mark::Late, 3),
        (Mark::Ok, 1),
        (Mark::Owed, 2),
    ];
    assert_eq!(drawn(&page).0, expected);
}

#[test]
fn any_time_can_be_drawn() {
    for at in [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX] {
        let page = page([row(0, 9, Outcome::Expired)]);
        assert!(Page { at, ..page }.html().ends_with("</html>"));
    }
}
