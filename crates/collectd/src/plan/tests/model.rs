//! Random sources, wakes, reloads and kills: each slot is collected once or counted once.

use std::collections::BTreeSet;

use proptest::prelude::*;
use timewindow_archive::{Record as _, Status};

use super::*;

#[derive(Clone, Copy, Debug)]
enum Move {
    Wake,
    Reload,
    Finish,
    Kill,
}

/// A daemon whose collections last until they are told to finish.
struct Model {
    sources: Vec<(Arc<str>, Cadence)>,
    planner: Planner,
    records: HashMap<String, Record>,
    collected: BTreeSet<(Arc<str>, Timestamp)>,
    running: HashMap<Arc<str>, Timestamp>,
}

impl Model {
    fn load(&mut self, now: Timestamp) -> Vec<Step> {
        let steps = self.planner.load(
            self.sources.iter().map(|(name, cadence)| (name, cadence)),
            &self.records,
            now,
        );
        for (name, cadence) in self.sources.clone() {
            let event = Event::Planned {
                cadence: cadence.to_string(),
                allowance: Duration::ZERO,
                now,
            };
            self.store(&name, &event);
        }
        steps
    }

    fn take(&mut self, steps: Vec<Step>, now: Timestamp) {
        let mut collected_now = BTreeSet::new();
        for Step { source, action } in steps {
            match action {
                Action::Missed { slots, last } => self.store(&source, &missing(slots, last)),
                Action::CutOff(slot) => self.store(&source, &missing(1, slot)),
                Action::Collect(slot) => {
                    assert!(slot.at <= now && !slot.may_be_held);
                    assert!(collected_now.insert(source.clone()), "twice in one wake");
                    assert!(
                        self.collected.insert((source.clone(), slot.at)),
                        "one slot twice"
                    );
                    if *self.running.entry(source.clone()).or_insert(slot.at) != slot.at {
                        self.keep(&source, slot.at, Status::Skipped);
                    }
                }
                Action::PassOver(_) | Action::Replanned => panic!("the clock never goes back here"),
            }
        }
    }

    fn finish(&mut self) {
        for (source, slot) in std::mem::take(&mut self.running) {
            self.keep(&source, slot, Status::Ok);
        }
    }

    fn keep(&mut self, source: &Arc<str>, slot: Timestamp, status: Status) {
        let snapshot = crate::snapshot::example(source, status, slot);
        self.store(source, &Event::Collected(snapshot));
    }

    fn store(&mut self, source: &Arc<str>, event: &Event) {
        let record = self.records.entry(source.to_string()).or_default();
        record.apply(&self.planner.place(source, event));
        record.apply(event);
    }
}

proptest! {
    #[test]
    fn every_slot_is_collected_once_or_counted_as_missed(
        seed: u64,
        shapes in prop::collection::vec((1..40_i64, 0..=100_u32), 1..5),
        moves in prop::collection::vec(
            (prop_oneof![0..4_i64, 0..200_i64], prop::sample::select(&[Move::Wake, Move::Wake, Move::Reload, Move::Finish, Move::Kill][..])),
            1..40,
        ),
    ) {
        let sources = shapes.iter().enumerate().map(|(index, &(period, percent))| {
            let jitter = Duration::from_secs(period.unsigned_abs()) * percent / 100;
            (index.to_string().into(), jittered(&format!("@every {period}s"), jitter))
        });
        let mut model = Model { sources: sources.collect(), planner: Planner::new(seed), records: HashMap::new(), collected: BTreeSet::new(), running: HashMap::new() };
        let mut now = at("00:00");
        prop_assert_eq!(model.load(now), []);
        let first = Vec::from_iter(model.sources.iter().map(|(name, _)| model.planner.next(name).unwrap().slot));

        for (seconds, next_move) in moves {
            now += Duration::from_secs(seconds.unsigned_abs());
            let mut was_quiet = model.planner.quiet().contains(&now);
            let steps = match next_move {
                Move::Wake => model.planner.wake(now),
                Move::Reload => model.load(now),
                Move::Finish => {
                    model.finish();
                    continue;
                }
                Move::Kill => {
                    was_quiet &= std::mem::take(&mut model.running).is_empty();
                    model.planner = Planner::new(seed);
                    model.load(now)
                }
            };
            prop_assert_eq!(steps.is_empty(), was_quiet);
            model.take(steps, now);
        }
        let steps = model.planner.wake(now);
        model.take(steps, now);
        model.finish();

        for (((name, _), (period, _)), first) in model.sources.iter().zip(shapes).zip(first) {
            let (next, counts) = (model.planner.next(name).unwrap(), model.records[&**name].counts);
            let slots = (first.as_second()..next.slot.as_second()).filter(|second| second % period == 0).count();
            prop_assert_eq!(counts.ok + counts.skipped + counts.missed, slots as u64);
            prop_assert!(now < next.at && next.slot.as_second() <= now.as_second() + period);
        }
    }
}
