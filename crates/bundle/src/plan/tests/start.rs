//! One step of a tick, as the runner that carries it out sees it.

use timewindow::duration;
use timewindow_runner::{CatchUp, Obstacle, Trigger};

use super::super::{Moment, Part, Run, Stamp, Start, Step};
use super::*;

/// The next step, `elapsed` into a tick that began at `at(0)`, if that step is a start.
fn start(tick: &mut Tick, elapsed: Duration) -> Option<Start> {
    let now = at(0) + elapsed;
    match tick.next(Moment { now, elapsed })? {
        Step::Start(start) => Some(*start),
        Step::Settled(_) => None,
    }
}

#[test]
fn a_tick_past_its_headroom_starts_only_what_really_fits() {
    for (elapsed, starts) in [(secs(15), true), (secs(15) + NANOSECOND, false)] {
        let world = World::new(Some(budget(570)), 1, [section(545, &[])]);
        let mut tick = Tick::new(&world.bundle, world.known);
        tick.forgo_headroom();
        assert_eq!(start(&mut tick, elapsed).is_some(), starts);
    }
}

#[test]
fn the_upcoming_section_is_the_one_that_starts_next() {
    let each = with_spec(scheduled("*/3 * * * *"), |spec| {
        spec.catch_up = CatchUp::Each
    });
    let world = World::new(None, 1, [section(5, &[1]), each]);
    let mut tick = Tick::new(&world.bundle, world.known);
    for section in [1, 1, 0] {
        assert_eq!(tick.upcoming(), Some(section));
        let mut start = start(&mut tick, secs(0)).unwrap();
        assert_eq!(start.section, section);
        let run = Run::silent(Exited::Code(0), secs(0));
        start.plan.imagine(start.attempt, run.ending(), run.took);
        tick.finish(start, Ok(run), at(0));
    }
    assert_eq!(tick.upcoming(), None);
}

#[test]
fn a_forced_run_is_a_demand_even_if_it_was_due() {
    for (part, trigger) in [
        (Part::WhenDue, Trigger::Interval),
        (Part::Forced, Trigger::Demand),
    ] {
        let mut world = World::new(None, 1, [periodic(5, &[])]);
        world.known[0].part = part;
        let mut tick = Tick::new(&world.bundle, world.known);
        assert_eq!(start(&mut tick, secs(0)).unwrap().attempt.trigger, trigger);
    }
}

#[test]
fn a_run_that_kills_its_runner_is_not_taken_to_have_exited_0() {
    let mut world = World::new(None, 1, [with_key(periodic(5, &[]))]);
    world.known[0].published.clock = Some(Stamp::Missing);
    world.tick(0, |_| exit(0, 1));
    world.bundle.carry_over(&mut world.known, at(10));
    assert!(world.known[0].note.promised.is_some());
    let mut tick = Tick::new(&world.bundle, world.known);
    assert_eq!(start(&mut tick, secs(10)).unwrap().note.promised, None);
}

#[test]
fn a_start_that_a_signal_refuses_is_unfinished_work() {
    let world = World::new(None, 1, [section(5, &[])]);
    let mut tick = Tick::new(&world.bundle, world.known);
    let start = start(&mut tick, secs(0)).unwrap();
    tick.finish(start, Err(Obstacle::Stopping), at(0));
    assert!(tick.outcomes[0].as_ref().unwrap().is_stopped());
}

#[test]
fn only_the_longest_timeout_means_none() {
    let endless = with_spec(section(5, &[]), |spec| spec.timeout = duration::MAX);
    assert_eq!(
        [section(5, &[]).timeout(), endless.timeout()],
        [Some(secs(5)), None]
    );
}
