//! Random sources, wakes, reloads and restarts: each slot is collected once or counted once.

use std::collections::BTreeSet;

use proptest::prelude::*;
use timewindow_archive::{Record as _, Snapshot, Status};

use super::*;

#[derive(Clone, Copy, Debug)]
enum Move {
    Wake,
    Reload,
    Restart,
}

/// A daemon whose collections take no time.
struct Model {
    sources: Vec<(Arc<str>, Cadence)>,
    planner: Planner,
    records: HashMap<String, Record>,
    collected: BTreeSet<(Arc<str>, Timestamp)>,
}

impl Model {
    fn load(&mut self, now: Timestamp) -> Vec<Step> {
        let steps = self.planner.load(
            self.sources.iter().map(|(name, cadence)| (name, cadence)),
            &self.records,
            now,
        );
        for (name, cadence) in &self.sources {
            let event = Event::Planned {
                cadence: cadence.to_string(),
                allowance: Duration::ZERO,
                next: self.planner.next(name),
                now,
            };
            self.records
                .entry(name.to_string())
                .or_default()
                .apply(&event);
        }
        steps
    }

    fn take(&mut self, steps: Vec<Step>, now: Timestamp) {
        let mut collected_now = BTreeSet::new();
        for Step { source, action } in steps {
            let event = match action {
                Action::Missed { slots, last } => missing(slots, last),
                Action::Collect(slot) => {
                    assert!(slot.at <= now && !slot.may_be_held);
                    assert!(collected_now.insert(source.clone()), "twice in one wake");
                    assert!(
                        self.collected.insert((source.clone(), slot.at)),
                        "one slot twice"
                    );
                    let snapshot = Snapshot {
                        slot: Some(slot.at),
                        ..crate::snapshot::example(&source, Status::Ok, now)
                    };
                    Event::Collected {
                        snapshot,
                        next: self.planner.next(&source),
                    }
                }
                Action::PassOver | Action::Replanned => panic!("the clock never goes back here"),
            };
            self.records.get_mut(&*source).unwrap().apply(&event);
        }
    }
}

proptest! {
    #[test]
    fn every_slot_is_collected_once_or_counted_as_missed(
        seed: u64,
        shapes in prop::collection::vec((1..40_i64, 0..=100_u32), 1..5),
        moves in prop::collection::vec(
            (prop_oneof![0..4_i64, 0..200_i64], prop::sample::select(&[Move::Wake, Move::Wake, Move::Reload, Move::Restart][..])),
            1..40,
        ),
    ) {
        let sources = shapes.iter().enumerate().map(|(index, &(period, percent))| {
            let jitter = Duration::from_secs(period.unsigned_abs()) * percent / 100;
            (index.to_string().into(), jittered(&format!("@every {period}s"), jitter))
        });
        let mut model = Model { sources: sources.collect(), planner: Planner::new(seed), records: HashMap::new(), collected: BTreeSet::new() };
        let mut now = at("00:00");
        prop_assert_eq!(model.load(now), []);
        let first = Vec::from_iter(model.sources.iter().map(|(name, _)| model.planner.next(name).unwrap().slot));

        for (seconds, next_move) in moves {
            now += Duration::from_secs(seconds.unsigned_abs());
            let was_quiet = model.planner.quiet().contains(&now);
            let steps = match next_move {
                Move::Wake => model.planner.wake(now),
                Move::Reload => model.load(now),
                Move::Restart => {
                    model.planner = Planner::new(seed);
                    model.load(now)
                }
            };
            prop_assert_eq!(steps.is_empty(), was_quiet);
            model.take(steps, now);
        }

        for (((name, _), (period, _)), first) in model.sources.iter().zip(shapes).zip(first) {
            let (next, counts) = (model.planner.next(name).unwrap(), model.records[&**name].counts);
            let slots = (first.as_second()..next.slot.as_second()).filter(|second| second % period == 0).count();
            prop_assert_eq!(counts.ok + counts.missed, slots as u64);
            prop_assert!(now < next.at && next.slot.as_second() <= now.as_second() + period);
        }
    }
}
