//! Waiting for a predecessor that jitter holds back.

use timewindow::Jitter;
use timewindow_runner::{Cap, CatchUp};

use super::super::{LeftOut, Part};
use super::*;
use Status::{Blocked, Ran, Skipped};

const DAILY: &str = "0 0 * * *";
const HOURLY: &str = "0 * * * *";

/// A tick on a slot finds it held back, and one `max` seconds later finds it due.
fn jittered(expression: &str, max: u64) -> Section {
    let jitter = Jitter::new(secs(max), &expression.parse().unwrap()).unwrap();
    with_spec(scheduled(expression), |spec| spec.jitter = jitter)
}

type Link = fn(Section, &[usize]) -> Section;

fn after(mut section: Section, others: &[usize]) -> Section {
    section.after = others.to_vec();
    section
}

fn needing(mut section: Section, others: &[usize]) -> Section {
    section.depends_on = others.to_vec();
    section
}

fn each(section: Section) -> Section {
    with_spec(section, |spec| spec.catch_up = CatchUp::Each)
}

fn capped(section: Section, cap: Duration) -> Section {
    with_spec(section, |spec| spec.cap = Cap::UselessAfter(cap))
}

fn every_tick() -> Section {
    section(5, &[])
}

fn tick(world: &mut World, time: u64) -> Played {
    world.tick(time, |_| exit(0, 0))
}

#[test]
fn a_section_and_its_followers_wait_and_miss_nothing() {
    for link in [after as Link, needing] {
        for follower in [
            scheduled(DAILY),
            each(scheduled(DAILY)),
            periodic(5, &[]),
            every_tick(),
        ] {
            let (second, third) = (link(follower.clone(), &[0]), link(follower, &[1]));
            let mut world = World::new(None, 1, [jittered(DAILY, 1800), second, third]);
            for time in 0..3 {
                let played = tick(&mut world, time);
                assert_eq!(played.statuses(), [Skipped, Blocked, Blocked]);
                assert_eq!(played.verdict, Verdict::Ok);
            }
            let note = &world.known[1].note;
            assert_eq!((note.misses, &note.last_miss), (0, &None));
            assert_eq!(tick(&mut world, 1800).order(), [0, 1, 2]);
        }
    }
}

#[test]
fn a_firing_does_not_wait_if_it_would_expire_or_be_forgotten() {
    let daily = || scheduled(DAILY);
    let never_late = with_spec(daily(), |spec| spec.catch_up = CatchUp::None);
    for (follower, is_forgetful, status) in [
        (capped(daily(), secs(1800) + NANOSECOND), false, Blocked),
        (capped(daily(), secs(1800)), false, Ran),
        (capped(daily(), secs(1799)), false, Ran),
        (never_late, false, Ran),
        (daily(), true, Ran),
        (every_tick(), true, Blocked),
    ] {
        let mut world = World::new(None, 1, [jittered(DAILY, 1800), after(follower, &[0])]);
        world.is_forgetful = is_forgetful;
        assert_eq!(tick(&mut world, 0).statuses(), [Skipped, status]);
    }
}

#[test]
fn a_firing_does_not_wait_for_a_tick_that_would_come_after_its_cap() {
    let follower = after(capped(scheduled(DAILY), secs(3600)), &[0]);
    let mut world = World::new(None, 1, [jittered(DAILY, 1800), follower]);
    world.bundle.period = secs(3600);
    let orders = [0, 3600].map(|time| tick(&mut world, time).order());
    assert_eq!(orders, [[1], [0]]);
}

#[test]
fn a_firing_waits_down_a_chain_until_its_last_safe_tick_unless_it_needs_the_data() {
    // The next tick may be 450 s away, and a firing's own jitter does not count towards its cap.
    for (link, own_jitter, time, status) in [
        (after as Link, 0, 149, Blocked),
        (after, 0, 150, Ran),
        (after, 60, 209, Blocked),
        (after, 60, 210, Ran),
        (needing, 0, 150, Blocked),
    ] {
        let last = link(capped(jittered(DAILY, own_jitter), secs(600)), &[1]);
        let sections = [jittered(DAILY, 43_200), after(scheduled(DAILY), &[0]), last];
        let played = tick(&mut World::new(None, 1, sections), time);
        assert_eq!(played.statuses(), [Skipped, Blocked, status], "at {time}");
    }
}

#[test]
fn a_predecessor_that_takes_no_part_is_awaited_only_for_its_data() {
    let left_out = || Part::LeftOut(LeftOut::Only);
    for (link, part, paused, status) in [
        (after as Link, left_out(), None, Ran),
        (after, Part::WhenDue, Some(0), Ran),
        (needing, left_out(), None, Blocked),
    ] {
        let mut world = World::new(None, 1, [jittered(DAILY, 1800), link(every_tick(), &[0])]);
        (world.known[0].part, world.paused) = (part, paused);
        assert_eq!(tick(&mut world, 0).statuses()[1], status);
    }
}

#[test]
fn a_predecessor_that_is_held_back_on_every_tick_starves_no_follower() {
    let hourly = || scheduled(HOURLY);
    for link in [after as Link, needing] {
        for second in [hourly(), each(hourly())] {
            for third in [hourly(), every_tick(), each(every_tick())] {
                let sections = [
                    jittered(HOURLY, 1800),
                    link(second.clone(), &[0]),
                    link(third, &[1]),
                ];
                let mut world = World::new(None, 1, sections);
                assert_eq!(tick(&mut world, 0).statuses(), [Skipped, Blocked, Blocked]);
                for time in [3600, 7200] {
                    assert_eq!(tick(&mut world, time).order(), [0, 1, 2]);
                }
            }
        }
    }
}

#[test]
fn each_firing_waits_for_its_own_slot_and_no_later_one() {
    for link in [after as Link, needing] {
        let follower = |other| link(each(scheduled(HOURLY)), &[other]);
        let mut world = World::new(None, 1, [jittered(HOURLY, 1800), follower(0), follower(1)]);
        let orders = [0, 7200, 9000].map(|time| tick(&mut world, time).order());
        assert_eq!(orders, [vec![], vec![0, 1, 1, 2, 2], vec![0, 1, 2]]);
    }
}

#[test]
fn predecessors_that_are_held_back_in_turn_starve_no_follower() {
    // Only a dependency is awaited for work that fell due after the follower's.
    for (link, others, status) in [
        (after as Link, [0, 1], Ran),
        (after, [2, 3], Ran),
        (needing, [2, 3], Blocked),
    ] {
        let sections = [
            jittered(HOURLY, 1800),
            jittered("30 * * * *", 1800),
            after(scheduled(HOURLY), &[0]),
            after(scheduled("30 * * * *"), &[1]),
            link(every_tick(), &others),
        ];
        let mut world = World::new(None, 1, sections);
        let statuses = [0, 1800].map(|time| tick(&mut world, time).statuses()[4]);
        assert_eq!(statuses, [Blocked, status], "{others:?}");
    }
}
