//! What an outcome reports, and what it leaves for `status`.

use super::super::{Due, LeftOut, Part, Stamp, Tally};
use super::*;
use Status::{Deferred, Failed, Ran};

#[test]
fn only_an_exit_has_a_code_and_only_a_signal_to_the_runner_stops_a_run() {
    for (how, code, is_stopped) in [
        (Exited::Code(0), Some(0), false),
        (Exited::Code(3), Some(3), false),
        (Exited::Signalled(9), None, false),
        (Exited::Stopped(15), None, true),
    ] {
        let played = World::new(None, 1, [section(5, &[])]).tick(0, |_| (how.clone(), secs(1)));
        let outcome = &played.outcomes[0];
        assert_eq!(
            (outcome.run().unwrap().how.code(), outcome.is_stopped()),
            (code, is_stopped)
        );
    }
}

#[test]
fn a_success_stands_for_a_later_skip_unless_either_shows_trouble() {
    let mut world = World::new(None, 1, [periodic(5, &[])]);
    let [ran, skipped] = [0, 10].map(|time| world.tick(time, |_| exit(0, 1)).outcomes.remove(0));
    assert!(ran.stands_for(&skipped));
    assert!(!ran.stands_for(&ran) && !skipped.stands_for(&skipped));
    let troubles: [fn(&mut Outcome); 3] = [
        |outcome| outcome.is_usable = false,
        |outcome| outcome.unpublished = Some(Due::NeverSucceeded),
        |outcome| outcome.lost = 1,
    ];
    for trouble in troubles {
        for which in [0, 1] {
            let mut pair = [ran.clone(), skipped.clone()];
            trouble(&mut pair[which]);
            assert!(!pair[0].stands_for(&pair[1]), "{pair:?}");
        }
    }
}

#[test]
fn a_run_that_did_not_publish_fails_the_next_tick_unless_it_is_paused_or_left_out() {
    for (part, paused, verdict) in [
        (Part::WhenDue, None, Verdict::Failed),
        (Part::WhenDue, Some(0), Verdict::Ok),
        (Part::LeftOut(LeftOut::Skip), None, Verdict::Ok),
    ] {
        let mut world = World::new(None, 1, [with_key(periodic(5, &[]))]);
        world.known[0].published.clock = Some(Stamp::Missing);
        world.tick(0, |_| exit(0, 1));
        (world.known[0].part, world.paused) = (part, paused);
        assert_eq!(world.tick(10, |_| exit(0, 1)).verdict, verdict);
        assert_eq!(
            world.known[0].note.last_miss.is_some(),
            verdict == Verdict::Failed
        );
    }
}

#[test]
fn a_miss_is_noted_only_if_no_failed_run_explains_it() {
    let backing_off = with_spec(section(5, &[]), |spec| {
        spec.backoff = Backoff::new(secs(60))
    });
    let mut world = World::new(None, 1, [backing_off, section(5, &[0])]);
    for (time, starts) in [(0, 1), (10, 0)] {
        assert_eq!(world.tick(time, |_| exit(1, 0)).starts.len(), starts);
        let noted = [0, 1].map(|it| world.known[it].note.last_miss.as_ref().map(|miss| miss.at));
        assert_eq!(noted, [None, Some(at(time))]);
    }
}

#[test]
fn a_deferred_section_that_then_fails_without_a_run_loses_its_place() {
    let mut world = World::new(Some(budget(570)), 1, vec![section(500, &[]); 2]);
    for (time, part, second, waits) in [
        (0, Part::WhenDue, Deferred, 1),
        (600, Part::Unfit(String::new()), Failed, 0),
        (1200, Part::WhenDue, Deferred, 1),
    ] {
        world.known[1].part = part;
        assert_eq!(world.tick(time, |_| exit(0, 400)).statuses(), [Ran, second]);
        assert_eq!(world.known[1].note.waits, waits);
    }
}

#[test]
fn a_tick_that_defers_all_its_work_is_starved() {
    let mut world = World::new(Some(budget(570)), 1, [section(5, &[])]);
    world.preflight = secs(560);
    assert_eq!(world.tick(0, |_| exit(0, 1)).verdict, Verdict::Starved);
}

#[test]
fn an_owed_daily_firing_that_an_edit_removes_is_lost() {
    let mut world = World::new(None, 1, [scheduled("0 1 * * *")]);
    world.tick(3600, |_| exit(75, 1));
    spec(&mut world.bundle.sections[0]).timetable = scheduled("0 9 * * *").spec.timetable.clone();
    let played = world.tick(3900, |_| exit(0, 1));
    assert_eq!(
        (Tally::from_iter(&played.outcomes).lost, played.verdict),
        (1, Verdict::Failed)
    );
}
