//! What a dependency that does not run is worth: one that is paused, switched off or `@reboot`.

use super::super::{Part, Reason};
use super::*;
use Status::{Blocked, Disabled, Failed, Paused, Ran, Skipped};

#[test]
fn a_schedule_that_has_never_fired_serves_unless_it_is_switched_off() {
    for (enabled, statuses) in [(true, [Skipped, Ran]), (false, [Disabled, Blocked])] {
        let producer = with_spec(scheduled("0 1 * * *"), |spec| spec.enabled = enabled);
        let mut world = World::new(None, 1, [producer, section(5, &[0])]);
        assert_eq!(world.tick(0, |_| exit(0, 1)).statuses(), statuses);
    }
}

#[test]
fn a_reboot_section_is_never_due_and_serves_once_it_has_succeeded() {
    let mut world = World::new(None, 1, [reboot(), section(5, &[0])]);
    for (time, part, code, statuses) in [
        (0, Part::WhenDue, 0, [Skipped, Blocked]),
        (10, Part::Forced, 0, [Ran, Ran]),
        (90_000, Part::WhenDue, 0, [Skipped, Ran]),
        (90_010, Part::Forced, 1, [Failed, Blocked]),
        (90_020, Part::WhenDue, 0, [Skipped, Blocked]),
    ] {
        world.known[0].part = part;
        assert_eq!(world.tick(time, |_| exit(code, 1)).statuses(), statuses);
    }
}

#[test]
fn a_pause_blocks_even_on_fresh_data_and_nothing_behind_it_misses_a_tick() {
    let sections = [
        section(5, &[]),
        periodic(5, &[]),
        section(5, &[0, 1]),
        section(5, &[2]),
    ];
    let mut world = World::new(None, 1, sections);
    world.tick(0, |_| exit(0, 1));
    world.paused = Some(1);
    for (time, code, first) in [(10, 0, Ran), (20, 1, Failed)] {
        let played = world.tick(time, |_| exit(code, 1));
        assert_eq!(played.statuses(), [first, Paused, Blocked, Blocked]);
        let by_the_pause = Reason::Blocked {
            dependency: "s1".to_owned(),
            status: Paused,
            by_pause: true,
        };
        assert_eq!(played.outcomes[2].reason, by_the_pause);
        assert_eq!([1, 2, 3].map(|it| world.known[it].note.misses), [0; 3]);
    }
}
