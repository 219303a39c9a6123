//! Records, and the health that follows from them.

use timewindow_archive::{Record as _, Snapshot, Status};
use timewindow_runner::Outcome;

use super::*;

const ALLOWANCE: Duration = Duration::from_secs(70);

fn due(time: &str) -> Option<Due> {
    Some(Due {
        slot: at(time),
        at: at(time),
    })
}

/// With the next collection at that moment.
type Placed = (Event, Option<Due>);

fn planned(now: &str, next: &str) -> Placed {
    let event = Event::Planned {
        cadence: "0 * * * *".into(),
        allowance: ALLOWANCE,
        now: at(now),
    };
    (event, due(next))
}

fn collected(status: Status, time: &str, next: &str) -> Placed {
    let snapshot = crate::snapshot::example("a", status, at(time));
    (Event::Collected(snapshot), due(next))
}

fn elsewhere(next: &str) -> Placed {
    let (slot, outcome) = (at("02:00"), Outcome::Ok);
    (Event::Elsewhere { slot, outcome }, due(next))
}

/// The record of a source that was loaded at 01:30, after `events`.
fn after(events: &[Placed]) -> Record {
    let mut record = Record::default();
    for (event, next) in [planned("01:30", "02:00")].iter().chain(events) {
        let (next, open) = (*next, Vec::new());
        record.apply(&Event::Placed { next, open });
        record.apply(event);
    }
    record
}

fn health(events: &[Placed], time: &str) -> Health {
    Health::of(Some(&after(events)), at(time))
}

#[test]
fn a_slot_is_overdue_one_nanosecond_past_its_allowance() {
    let record = after(&[]);
    assert_eq!(Health::of(Some(&record), at("02:01:10")), Health::Pending);
    assert_eq!(
        Health::of(Some(&record), at("02:01:10") + NANOSECOND),
        Health::Overdue
    );
    assert_eq!(Health::of(None, at("00:00")), Health::NotLoaded);
}

#[test]
fn a_restart_forgives_nothing_and_a_collection_does() {
    assert_eq!(
        health(&[planned("01:59:59", "03:00")], "02:30"),
        Health::Pending
    );
    assert_eq!(
        health(&[planned("02:00", "03:00")], "02:30"),
        Health::Overdue
    );
    let restart = || planned("02:10", "03:00");
    assert_eq!(
        health(
            &[restart(), (missing(1, at("02:00")), due("03:00"))],
            "02:30"
        ),
        Health::Overdue
    );
    assert_eq!(
        health(
            &[restart(), collected(Status::Ok, "02:20", "03:00")],
            "02:30"
        ),
        Health::Ok
    );
    assert_eq!(
        health(&[restart(), elsewhere("03:00")], "02:30"),
        Health::Ok
    );
    assert_eq!(
        health(&[(Event::PassedOver(at("02:00")), due("03:00"))], "02:30"),
        Health::Pending
    );
}

#[test]
fn a_source_is_failing_until_it_succeeds_here_or_on_another_replica() {
    for status in [Status::Failed, Status::TimedOut] {
        let then = |event| health(&[collected(status, "02:00", "03:00"), event], "03:30");
        assert_eq!(
            then(collected(Status::Skipped, "03:00", "04:00")),
            Health::Failing
        );
        assert_eq!(then(collected(Status::Ok, "03:00", "04:00")), Health::Ok);
        assert_eq!(then(elsewhere("04:00")), Health::Ok);
    }
}

#[test]
fn a_record_sums_up_its_events() {
    let unclaimed = Snapshot {
        warning: Some("down".into()),
        ..crate::snapshot::example("a", Status::Ok, at("02:00"))
    };
    let demand = Snapshot {
        trigger: Trigger::Demand,
        slot: None,
        ..crate::snapshot::example("a", Status::Failed, at("06:30"))
    };
    let unclaimed = (Event::Collected(unclaimed), None);
    let demand = (Event::Collected(demand), due("07:00"));
    assert_eq!(
        after(&[unclaimed.clone(), demand.clone()])
            .warning
            .as_deref(),
        Some("down")
    );

    let record = after(&[
        elsewhere("03:00"),
        (Event::Unclaimed, None),
        unclaimed,
        (missing(2, at("02:00")), due("03:00")),
        (missing(3, at("02:00")), due("03:00")),
        collected(Status::Skipped, "06:00", "07:00"),
        collected(Status::TimedOut, "05:00", "07:00"),
        demand,
    ]);
    let expected = Record {
        cadence: "0 * * * *".into(),
        allowance_ms: 70_000,
        next: due("07:00"),
        owed_at: Some(at("07:00")),
        latest_slot: Some(at("06:00")),
        last: Some((at("06:30"), Status::Failed, 12)),
        last_success: Some(at("02:00")),
        last_error: Some((at("06:30"), "it failed".into())),
        warning: None,
        failures_in_a_row: 2,
        recent: serde_json::from_str(r#""oommstf""#).unwrap(),
        counts: Counts {
            ok: 1,
            failed: 1,
            timed_out: 1,
            skipped: 1,
            missed: 5,
            elsewhere: 1,
            unclaimed: 1,
        },
        is_outdated: true,
        ..Record::default()
    };
    assert_eq!(record, expected);
}

#[test]
fn only_ok_pending_and_paused_pass_a_probe_and_each_has_one_name() {
    assert_eq!(
        Health::ALL.map(Health::is_fine),
        [true, true, false, false, false, true]
    );
    for health in Health::ALL {
        assert_eq!(serde_json::to_value(health).unwrap(), health.name());
    }
}

#[test]
fn the_shared_health_is_overdue_for_a_source_that_nothing_will_collect() {
    use timewindow_runner::Health::{Failing, New, Ok, Overdue, Paused};
    assert_eq!(
        Health::ALL.map(timewindow_runner::Health::from),
        [Ok, New, Failing, Overdue, Overdue, Paused]
    );
}
