//! Declared order, dependencies, the deferred, and several at once.

use super::super::order::MOST_CYCLES;
use super::super::{Cycle, dependency_order};
use super::*;
use Status::{Blocked, Deferred, Ran};

#[test]
fn sections_keep_their_order_except_to_follow_their_dependencies() {
    assert_eq!(dependency_order(&[&[], &[], &[]]), Ok(vec![0, 1, 2]));
    assert_eq!(
        dependency_order(&[&[3], &[], &[0, 3], &[]]),
        Ok(vec![3, 0, 1, 2])
    );
}

#[test]
fn each_cycle_is_named_without_what_leads_into_it() {
    let cycles = dependency_order(&[&[1], &[2], &[1], &[3]]);
    assert_eq!(cycles, Err(vec![Cycle(vec![1, 2]), Cycle(vec![3])]));
}

#[test]
fn a_tangle_reports_a_bounded_number_of_cycles() {
    let everything = Vec::from_iter(0..100);
    assert_eq!(
        dependency_order(&[&everything[..]; 100]).unwrap_err().len(),
        MOST_CYCLES
    );
}

#[test]
fn a_chain_as_long_as_a_file_needs_no_deep_stack() {
    let next = Vec::from_iter(1..100_000);
    let needs = Vec::from_iter(next.chunks(1).chain([&[][..]]));
    assert!(
        dependency_order(&needs)
            .unwrap()
            .into_iter()
            .eq((0..100_000).rev())
    );
}

#[test]
fn the_deferred_go_first_and_the_longest_waiting_first_of_all() {
    let mut world = World::new(Some(budget(570)), 1, vec![section(500, &[]); 3]);
    let firsts = [0, 1, 2, 3, 4].map(|tick| world.tick(tick * 600, |_| exit(0, 400)).order());
    assert_eq!(firsts, [[0], [1], [2], [0], [1]]);
}

#[test]
fn a_deferred_consumer_does_not_wait_for_its_producer_again() {
    let mut world = World::new(
        Some(budget(570)),
        1,
        [section(500, &[]), section(500, &[0])],
    );
    assert_eq!(world.tick(0, |_| exit(0, 400)).statuses(), [Ran, Deferred]);
    assert_eq!(
        world.tick(600, |_| exit(0, 400)).statuses(),
        [Deferred, Ran]
    );
}

#[test]
fn ticks_spent_blocked_count_towards_a_turn() {
    let mut world = World::new(
        Some(budget(570)),
        1,
        [section(500, &[]), section(500, &[]), section(500, &[1])],
    );
    assert_eq!(
        world.tick(0, |_| exit(0, 400)).statuses(),
        [Ran, Deferred, Blocked]
    );
    assert_eq!(
        world.tick(600, |_| exit(0, 400)).statuses(),
        [Deferred, Ran, Deferred]
    );
    assert_eq!(
        world.tick(1200, |_| exit(0, 400)).statuses(),
        [Deferred, Deferred, Ran]
    );
}

#[test]
fn a_deferred_consumer_is_blocked_only_by_a_producer_that_fails_just_before_it() {
    for (code, expected) in [(1, Blocked), (75, Ran), (0, Ran)] {
        let mut world = World::new(None, 1, [section(5, &[]), section(5, &[0])]);
        for known in &mut world.known {
            (known.note.queued, known.note.waits) = (true, 1);
        }
        let played = world.tick(0, |section| exit(if section == 0 { code } else { 0 }, 1));
        assert_eq!(played.statuses()[1], expected, "after exit {code}");
    }
}

#[test]
fn parallel_sections_fill_their_places_and_consumers_wait_for_every_producer() {
    let sections = [
        section(60, &[]),
        section(60, &[]),
        section(60, &[0, 1]),
        section(60, &[]),
    ];
    let played = World::new(None, 2, sections).tick(0, |section| exit(0, [10, 30, 1, 5][section]));
    let starts = Vec::from_iter(
        played
            .starts
            .iter()
            .map(|start| (start.0, start.1.as_secs())),
    );
    assert_eq!(
        (starts, played.took),
        (vec![(0, 0), (1, 0), (3, 10), (2, 30)], secs(31))
    );
}

#[test]
fn a_producer_does_not_run_beside_a_consumer_that_went_first() {
    let mut world = World::new(None, 2, [section(60, &[]), section(60, &[0])]);
    (world.known[1].note.queued, world.known[1].note.waits) = (true, 1);
    assert_eq!(
        world.tick(0, |_| exit(0, 7)).starts,
        [(1, secs(0), secs(60)), (0, secs(7), secs(60))]
    );
}

#[test]
fn a_deferred_consumer_is_blocked_by_a_producer_that_has_failed_since() {
    let mut world = World::new(None, 1, [section(5, &[]), section(5, &[0])]);
    world.tick(0, |_| exit(1, 1));
    (world.known[1].note.queued, world.known[1].note.waits) = (true, 1);
    assert_eq!(world.tick(10, |_| exit(0, 1)).statuses(), [Ran, Blocked]);
    assert_eq!(world.tick(20, |_| exit(0, 1)).statuses(), [Ran, Ran]);
}
