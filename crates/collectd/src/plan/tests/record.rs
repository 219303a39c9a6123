//! What single events do to a record, whether or not they could be stored.

use timewindow_archive::{Record as _, Snapshot, Status};
use timewindow_report::News;
use timewindow_runner::Outcome;

use super::*;
use crate::snapshot::example;

fn collected(status: Status) -> Event {
    Event::Collected(example("a", status, at("02:00")))
}

fn elsewhere(outcome: Outcome) -> Event {
    let slot = at("03:00");
    Event::Elsewhere { slot, outcome }
}

fn paused() -> Event {
    let gap = Gap {
        slots: 1,
        last: at("03:00"),
        fate: Fate::Paused,
        reason: None,
    };
    Event::Paused(gap, Controls::default())
}

fn after(events: &[Event]) -> Record {
    let mut record = Record::default();
    for event in events {
        record.apply(event);
    }
    record
}

#[test]
fn a_good_snapshot_is_outdated_once_a_slot_passes_without_another() {
    let (slot, until) = (at("03:00"), at("03:01"));
    for (event, is_outdated) in [
        (collected(Status::Ok), false),
        (Event::Unclaimed, false),
        (collected(Status::Failed), true),
        (missing(1, slot), true),
        (paused(), true),
        (elsewhere(Outcome::Ok), true),
        (Event::Postponed { slot, until }, true),
    ] {
        let mut record = after(&[collected(Status::Ok), event.clone()]);
        assert_eq!(record.is_outdated, is_outdated, "{event:?}");
        record.apply(&collected(Status::Ok));
        assert!(!record.is_outdated, "{event:?}");
    }
}

#[test]
fn a_failure_on_another_replica_adds_to_those_here() {
    let record = after(&[collected(Status::Failed), elsewhere(Outcome::Failed)]);
    assert_eq!(record.failures_in_a_row, 2);
}

#[test]
fn a_stretch_of_paused_slots_is_one_recent_outcome() {
    let ok = || collected(Status::Ok);
    assert_eq!(
        after(&[paused(), paused(), ok(), ok(), paused()])
            .recent
            .to_vec(),
        [Outcome::Paused, Outcome::Ok, Outcome::Ok, Outcome::Paused]
    );
}

#[test]
fn a_snapshot_that_cannot_be_stored_leaves_only_a_missed_slot() {
    let demand = Snapshot {
        trigger: Trigger::Demand,
        slot: None,
        ..example("a", Status::Ok, at("02:00"))
    };
    let news = News {
        at: at("02:00"),
        since: at("01:00"),
        digest: 0,
        slot: None,
        text: String::new(),
    };
    let mut one_missed = Record::default();
    one_missed.counts.missed = 1;
    for (event, expected) in [
        (collected(Status::Ok), one_missed),
        (Event::Collected(demand), Record::default()),
        (Event::Changed(news), Record::default()),
        (paused(), after(&[paused()])),
    ] {
        let mut record = Record::default();
        record.apply_lost(&event);
        assert_eq!(record, expected, "{event:?}");
    }
}

#[test]
fn counts_are_stored_only_once_there_are_some() {
    let has_counts = |record| {
        serde_json::to_value(record)
            .unwrap()
            .get("counts")
            .is_some()
    };
    assert_eq!(
        [after(&[]), after(&[Event::Unclaimed])].map(has_counts),
        [false, true]
    );
}
