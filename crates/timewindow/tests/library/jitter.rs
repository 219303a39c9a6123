//! Jitter stays in range, spreads evenly, and survives a restart.

use std::collections::BTreeSet;

use proptest::prelude::*;
use timewindow::{Jitter, Timestamp, Zone};

use crate::support::*;

fn delay_in_nanos(jitter: Jitter, expression: &str, slot: Timestamp, seeds: u64) -> Vec<i128> {
    let schedule = schedule(expression);
    (0..seeds)
        .map(|seed| {
            jitter
                .apply(&schedule, seed, "db", slot)
                .at
                .duration_since(slot)
                .as_nanos()
        })
        .collect()
}

#[test]
fn a_delay_may_be_zero_but_never_the_whole_jitter() {
    let jitter = Jitter::new(3 * NANO, &schedule("@daily")).unwrap();
    let delays = |jitter| {
        BTreeSet::from_iter(delay_in_nanos(
            jitter,
            "@daily",
            at("2026-06-01T00:00Z"),
            100,
        ))
    };
    assert_eq!(delays(jitter), BTreeSet::from([0, 1, 2]));
    assert_eq!(delays(Jitter::NONE), BTreeSet::from([0]));
}

#[test]
fn delays_are_uniform_over_seeds_sources_and_slots() {
    let (daily, slot) = (schedule("@daily"), at("2026-06-01T00:00Z"));
    let jitter = Jitter::new(mins(10), &daily).unwrap();
    for (seeds, sources, slots) in [(1, 0, 0), (0, 1, 0), (0, 0, 1)] {
        let mut by_minute = [0; 10];
        for n in 0..2000 {
            let jittered = jitter.apply(
                &daily,
                n * seeds,
                &format!("source{}", n * sources),
                slot + days(n * slots),
            );
            by_minute[jittered.at.duration_since(jittered.slot).as_mins() as usize] += 1;
        }
        // Each count is 200, give or take 13.
        assert!(
            by_minute.iter().all(|count| (150..250).contains(count)),
            "{by_minute:?}"
        );
    }
}

#[test]
fn the_hash_is_the_same_in_every_release() {
    let jitter = Jitter::new(mins(5), &schedule("@daily")).unwrap();
    assert_eq!(
        delay_in_nanos(jitter, "@daily", at("2026-06-01T00:00Z"), 2),
        [85_623_649_356, 140_005_719_006]
    );
}

#[test]
fn a_jitter_may_equal_the_shortest_gap_but_not_pass_it() {
    // Clock changes aside: one day a year this gap is five hours.
    let schedule = schedule("TZ=Europe/Berlin 0 0,6 * * *");
    assert_eq!(Jitter::new(hours(6), &schedule).unwrap().max(), hours(6));
    let error = Jitter::new(hours(6) + NANO, &schedule).unwrap_err();
    assert_eq!(error.shortest_gap, hours(6));
    assert!(error.to_string().ends_with("use at most 6h"));
}

#[test]
fn a_delay_never_passes_a_slot_that_a_clock_change_brings_closer() {
    let expression = "TZ=America/New_York 1 2,3 * * *";
    let jitter = Jitter::new(hours(1), &schedule(expression)).unwrap();
    // 02:01 fires at 03:00, a minute before the next slot.
    let longest = delay_in_nanos(jitter, expression, at("2025-03-09T07:00Z"), 200)
        .into_iter()
        .max()
        .unwrap();
    assert!((55_000_000_000..60_000_000_000).contains(&longest));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_restart_inside_the_jitter_neither_loses_nor_repeats_the_slot(expression in expressions(), near in instants(), seed: u64) {
        let Some(schedule) = firing_schedule(&expression, &Zone::utc()) else { return Ok(()) };
        let jitter = Jitter::new(schedule.shortest_gap(), &schedule).unwrap();
        let slots: Vec<_> = schedule.firings_after(near).take(3).map(|slot| jitter.apply(&schedule, seed, "db", slot)).collect();
        let next = |now| jitter.next_after(&schedule, seed, "db", now);
        let last = |now| jitter.last_at_or_before(&schedule, seed, "db", now);

        for restart in [slots[0].at, slots[1].slot, slots[1].at - NANO] {
            prop_assert_eq!((last(restart), next(restart)), (Some(slots[0]), Some(slots[1])));
        }
        prop_assert_eq!((last(slots[1].at), next(slots[1].at)), (Some(slots[1]), Some(slots[2])));
    }
}
