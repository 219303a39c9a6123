//! Who goes when: the deferred first, then as declared, after dependencies; the interrupted last.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use timewindow_runner::Outcome;

use super::{Bundle, Known, Section};

/// Sections that each depend on the next, and the last on the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cycle(pub(crate) Vec<usize>);

/// The sections as declared, except that each is preceded by those that it `needs`.
pub(crate) fn dependency_order(needs: &[&[usize]]) -> Result<Vec<usize>, Vec<Cycle>> {
    #[derive(Clone, Copy)]
    enum Mark {
        New,
        OnPath { depth: usize },
        Placed,
    }
    let mut marks = vec![Mark::New; needs.len()];
    let (mut order, mut cycles) = (Vec::new(), Vec::new());
    // Its own stack, since a chain may be as long as the file.
    let mut path: Vec<(usize, std::slice::Iter<usize>)> = Vec::new();
    let mut declared = 0..needs.len();
    loop {
        let next = match path.last_mut() {
            Some((_, unvisited)) => unvisited.next().copied(),
            None => declared.next(),
        };
        match next.map(|section| (section, marks[section])) {
            Some((section, Mark::New)) => {
                marks[section] = Mark::OnPath { depth: path.len() };
                path.push((section, needs[section].iter()));
            }
            Some((_, Mark::OnPath { depth })) if cycles.len() < MOST_CYCLES => {
                cycles.push(Cycle(
                    path[depth..].iter().map(|(section, _)| *section).collect(),
                ));
            }
            Some(_) => {}
            None => {
                let Some((section, _)) = path.pop() else {
                    break;
                };
                marks[section] = Mark::Placed;
                order.push(section);
            }
        }
    }
    if cycles.is_empty() {
        Ok(order)
    } else {
        Err(cycles)
    }
}

/// A tangle can hold a cycle for every dependency in it.
pub(super) const MOST_CYCLES: usize = 20;

/// One tick's line of sections.
///
/// Of two sections joined by `depends_on` or `after`, the one further back waits for the other, whichever
/// depends on which. So a producer never rewrites its data under a deferred consumer that went first.
#[derive(Debug)]
pub(super) struct Queue {
    /// The sections, front first.
    line: Vec<usize>,
    /// By place in the line: the places that wait for it, and how many it still waits for.
    followers: Vec<Vec<usize>>,
    awaited: Vec<usize>,
    place_of: Vec<usize>,
    ready: BTreeSet<usize>,
}

impl Queue {
    pub(super) fn new(bundle: &Bundle, known: &[Known]) -> Self {
        // A run that was cut off may have killed its runner, so the others get their turn before it.
        let own = |section: usize| {
            let (record, note) = (known[section].plan.record(), &known[section].note);
            (record.last_start).filter(|_| record.interrupted && !note.queued)
        };
        // Those that need nothing of it stay behind it, until that happens twice in a row.
        let once = bundle.inherit(Section::predecessors, |section| {
            let recent = known[section].plan.record().recent.to_vec();
            own(section).filter(|_| !recent.ends_with(&[Outcome::Interrupted; 2]))
        });
        let cut_off = bundle.inherit(Section::dependencies, |section| {
            own(section).max(once[section])
        });
        let mut line = bundle.order.clone();
        line.sort_by_key(|&section| (cut_off[section], Reverse(known[section].note.seniority())));
        let mut place_of = vec![0; line.len()];
        for (place, &section) in line.iter().enumerate() {
            place_of[section] = place;
        }
        let (mut followers, mut awaited) = (vec![Vec::new(); line.len()], vec![0; line.len()]);
        for (section, &own) in bundle.sections.iter().zip(&place_of) {
            for other in section.predecessors().map(|other| place_of[other]) {
                followers[own.min(other)].push(own.max(other));
                awaited[own.max(other)] += 1;
            }
        }
        let ready = (0..line.len())
            .filter(|&place| awaited[place] == 0)
            .collect();
        Self {
            line,
            followers,
            awaited,
            place_of,
            ready,
        }
    }

    /// The frontmost section that waits for no other.
    pub(super) fn peek(&self) -> Option<usize> {
        self.ready.first().map(|&place| self.line[place])
    }

    /// Takes that one.
    pub(super) fn pop(&mut self) -> Option<usize> {
        self.ready.pop_first().map(|place| self.line[place])
    }

    /// Frees those that waited for `section`.
    pub(super) fn settle(&mut self, section: usize) {
        for &follower in &self.followers[self.place_of[section]] {
            self.awaited[follower] -= 1;
            if self.awaited[follower] == 0 {
                self.ready.insert(follower);
            }
        }
    }
}
