//! Every state of the verdict table.

use super::super::{LeftOut, Part, Tally};
use super::*;

/// Each fact that can be true of a tick, as a letter.
const LETTERS: &str = "LSXFRrsdfgbiutlp";

fn facts(true_of_it: &str) -> Facts {
    let has = |letter| true_of_it.contains(letter);
    let [
        ran,
        skipped,
        deferred,
        failed,
        graceful,
        blocked,
        disabled,
        unpublished,
        stalled,
    ] = ['r', 's', 'd', 'f', 'g', 'b', 'i', 'u', 't'].map(|letter| usize::from(has(letter)));
    Facts {
        locked: has('L'),
        store_failed: has('S'),
        stopped: has('X'),
        forgetful: has('F'),
        resisted: has('R'),
        failed_earlier: false,
        tally: Tally {
            ran,
            skipped,
            deferred,
            failed,
            graceful,
            blocked,
            disabled,
            unpublished,
            stalled,
            lost: usize::from(has('l')),
            paused: usize::from(has('p')),
            partly_ran: 0,
        },
    }
}

/// Every state that exits 0: the facts that it has, those that it may have too, and why it may.
const GREEN: [(&str, &str, &str); 7] = [
    (
        "L",
        LETTERS,
        "another tick has the work, and is within its worst case",
    ),
    ("", "Fsip", "nothing was due"),
    ("r", "Fsip", "all that was due ran"),
    (
        "g",
        "Frsip",
        "an upstream fault lost no data; if it lasts, the section stalls",
    ),
    (
        "b",
        "Frsgip",
        "a consumer waits for a producer that has not failed; if that lasts, it stalls",
    ),
    (
        "rd",
        "sgbip",
        "the budget went on work, and state that lasts gives the deferred the next turn",
    ),
    (
        "gd",
        "sbip",
        "the budget went on an upstream fault, and the deferred have the next turn",
    ),
];

#[test]
fn these_states_exit_0_and_no_others() {
    for bits in 0..1_u32 << LETTERS.len() {
        let state = String::from_iter(
            LETTERS
                .chars()
                .enumerate()
                .filter(|(at, _)| bits >> at & 1 == 1)
                .map(|(_, c)| c),
        );
        let excuse = GREEN.iter().find(|(has, may, _)| {
            has.chars().all(|c| state.contains(c))
                && state.chars().all(|c| has.contains(c) || may.contains(c))
        });
        let ruling = facts(&state).ruling();
        assert_eq!(
            ruling.verdict.is_green(),
            excuse.is_some(),
            "{state}: {ruling:?}, {excuse:?}"
        );
    }
}

#[test]
fn the_first_row_that_applies_names_the_verdict() {
    for (state, verdict) in [
        ("LSf", Verdict::Locked),
        ("Sdt", Verdict::Failed),
        ("Xdt", Verdict::Failed),
        ("fdt", Verdict::Failed),
        ("udt", Verdict::Failed),
        ("sdt", Verdict::Starved),
        ("Frdt", Verdict::Starved),
        ("rdt", Verdict::Stalled),
        ("rd", Verdict::Ok),
    ] {
        assert_eq!(facts(state).ruling().verdict, verdict, "{state}");
    }
}

#[test]
fn a_tally_counts_each_section_once_and_timeouts_as_failures() {
    let mut sections = vec![section(5, &[]); 5];
    sections.extend([
        section(5, &[0]),
        section(500, &[]),
        periodic(5, &[]),
        section(5, &[]),
    ]);
    let mut world = World::new(Some(budget(570)), 1, sections);
    world.known[7].note.last_success = Some(at(0));
    world.known[8].part = Part::LeftOut(LeftOut::Config);
    world.known[2].note.misses = 2;
    let ends = [
        exit(1, 5),
        (Exited::TimedOut, secs(90)),
        exit(75, 5),
        exit(0, 5),
        exit(0, 5),
    ];
    let tally: Tally = world
        .tick(0, |section| ends[section].clone())
        .outcomes
        .iter()
        .collect();
    assert_eq!(
        tally.to_string(),
        "ran:2 skipped:1 deferred:1 failed:2 graceful:1 blocked:1 disabled:1 stalled:1"
    );
}
