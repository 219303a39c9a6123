//! When each source is collected. The time and the seed are arguments; nothing here does I/O.

mod cadence;
mod record;
mod retries;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use timewindow::{Window, timestamp};
use timewindow_archive::{Fate, Gap, Trigger};
use timewindow_runner::Controls;
use timewindow_runner::scheduler::Agenda;

use self::cadence::Slots;
pub(crate) use self::cadence::{Cadence, Due};
pub(crate) use self::record::{Counts, Event, Health, Record};
pub(crate) use self::retries::{Retries, Timeouts};

/// Every source's next collection.
#[derive(Debug)]
pub(crate) struct Planner {
    seed: u64,
    tracks: HashMap<Arc<str>, Box<Track>>,
    agenda: Agenda<Arc<str>>,
    /// The slots that it has handed out, and that have no row yet.
    open: BTreeSet<(Arc<str>, Timestamp)>,
    is_new: bool,
}

/// What to do about one source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub source: Arc<str>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Collect(Slot),
    /// The clock has come round again to the slot that was collected last.
    PassOver(Timestamp),
    /// These slots passed unseen, and are not made up for.
    Missed {
        slots: u64,
        last: Timestamp,
    },
    /// The last process died with this slot under way.
    CutOff(Timestamp),
    /// The clock was set back, so the next collection has moved.
    Replanned,
}

/// A collection that is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub at: Timestamp,
    pub trigger: Trigger,
    /// A later slot has been collected, so this one may have been too.
    pub may_be_held: bool,
}

impl Planner {
    /// With no sources yet.
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            seed,
            tracks: HashMap::new(),
            agenda: Agenda::default(),
            open: BTreeSet::new(),
            is_new: true,
        }
    }

    /// Replaces the sources, at a start or reload. One whose cadence is unchanged keeps its place.
    pub(crate) fn load<'a>(
        &mut self,
        sources: impl IntoIterator<Item = (&'a Arc<str>, &'a Cadence)>,
        records: &HashMap<String, Record>,
        now: Timestamp,
    ) -> Vec<Step> {
        let mut steps = self.wake(now);
        if std::mem::take(&mut self.is_new) {
            for (name, record) in records {
                steps.extend(record.open.iter().map(|&slot| Step {
                    source: name.as_str().into(),
                    action: Action::CutOff(slot),
                }));
            }
        }
        let mut before = std::mem::take(&mut self.tracks);
        for (name, cadence) in sources {
            let track = match before.remove(name) {
                Some(old) if old.slots.cadence == *cadence => old,
                old => {
                    let mut track = Box::new(Track::new(name, cadence, self.seed, now));
                    let mut missed = None;
                    match old {
                        Some(old) => track.succeed(&old, now),
                        None => missed = track.resume(records.get(&**name)),
                    }
                    steps.extend(track.start(now).or(missed).map(|action| track.step(action)));
                    track
                }
            };
            track.enter(&mut self.agenda);
            self.tracks.insert(Arc::clone(name), track);
        }
        before
            .into_keys()
            .for_each(|gone| self.agenda.set(gone, None));
        self.hand_out(steps)
    }

    /// Takes a reading of the clock. Each source is collected at most once, however far it moved.
    pub(crate) fn wake(&mut self, now: Timestamp) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.agenda.read_clock(now) {
            for track in self.tracks.values_mut() {
                track.next = track.slots.next_after(now);
                track.enter(&mut self.agenda);
                steps.push(track.step(Action::Replanned));
            }
        }
        while let Some(track) = self.agenda.pop().and_then(|it| self.tracks.get_mut(&it)) {
            let actions = track.fire(now).into_iter().flatten();
            steps.extend(actions.map(|action| track.step(action)));
            track.enter(&mut self.agenda);
        }
        self.hand_out(steps)
    }

    /// Takes back a slot that it handed out.
    pub(crate) fn close(&mut self, source: &Arc<str>, slot: Timestamp) {
        self.open.remove(&(Arc::clone(source), slot));
    }

    /// Where `source` stands, given `event`. It is to be stored just before that, in the same commit.
    pub(crate) fn place(&mut self, source: &Arc<str>, event: &Event) -> Event {
        if let Some(slot) = event.slot() {
            self.close(source, slot);
        }
        let [first, last] = [Timestamp::MIN, Timestamp::MAX].map(|it| (Arc::clone(source), it));
        Event::Placed {
            next: self.next(source),
            open: self.open.range(first..=last).map(|it| it.1).collect(),
        }
    }

    /// The readings of the clock at which [`wake`](Self::wake) has nothing to do.
    pub(crate) fn quiet(&self) -> Range<Timestamp> {
        self.agenda.quiet()
    }

    /// The next collection of `source`, if it is loaded and has one.
    pub(crate) fn next(&self, source: &str) -> Option<Due> {
        self.tracks.get(source)?.next
    }

    pub(crate) fn slot_before(&self, source: &str, slot: Timestamp) -> Option<Timestamp> {
        (self.tracks.get(source)?.slots).last_slot(timestamp::just_before(slot))
    }

    /// The first collection of `source` from `until` on, if any comes before it.
    pub(crate) fn resumes(&self, source: &str, until: Timestamp) -> Option<Timestamp> {
        let track = self.tracks.get(source)?;
        let first = track.slots.next_after(timestamp::just_before(until));
        first.filter(|_| first != track.next).map(|due| due.at)
    }

    /// The `count` slots up to `last` that passed unseen, as stretches that were paused or missed.
    pub(crate) fn gaps(
        &self,
        source: &str,
        mut count: u64,
        last: Timestamp,
        controls: &Controls,
    ) -> Vec<Gap> {
        let slots = self.tracks.get(source).map(|track| &track.slots);
        let paused = Vec::from_iter(controls.paused());
        let edges = paused
            .iter()
            .rev()
            .flat_map(|(window, _)| [window.until(), window.since()]);
        let (mut gaps, mut until) = (Vec::new(), last);
        // From the newest back, so that the count says where the stretch began.
        for since in edges.map(Some).chain([None]) {
            let found = match since {
                Some(since) => slots.and_then(|it| it.within(Window::new(since, until))),
                None => Some((
                    count,
                    slots.and_then(|it| it.last_slot(until)).unwrap_or(until),
                )),
            };
            if let Some((slots, last)) = found.filter(|_| count != 0) {
                let pause = paused.iter().find(|(window, _)| window.contains(last));
                let (slots, reason) = (slots.min(count), pause.and_then(|it| it.1.reason.clone()));
                gaps.insert(
                    0,
                    Gap {
                        slots,
                        last,
                        fate: pause.map_or(Fate::Missed, |_| Fate::Paused),
                        reason,
                    },
                );
                count -= slots;
            }
            until = until.min(since.unwrap_or(until));
        }
        gaps
    }

    fn hand_out(&mut self, steps: Vec<Step>) -> Vec<Step> {
        for Step { source, action } in &steps {
            if let Action::Collect(slot) = action {
                self.open.insert((Arc::clone(source), slot.at));
            }
        }
        steps
    }
}

/// One source's place in its cadence.
#[derive(Debug)]
struct Track {
    slots: Slots,
    next: Option<Due>,
    /// The latest slot that was ever collected.
    latest: Option<Timestamp>,
}

impl Track {
    fn new(name: &Arc<str>, cadence: &Cadence, seed: u64, now: Timestamp) -> Self {
        let slots = Slots {
            cadence: cadence.clone(),
            source: Arc::clone(name),
            seed,
            start: now,
        };
        Self {
            next: slots.next_after(now),
            slots,
            latest: None,
        }
    }

    /// An interval begins with a collection. A schedule never does.
    fn start(&self, now: Timestamp) -> Option<Action> {
        let slot = Slot {
            at: now,
            trigger: Trigger::Start,
            may_be_held: false,
        };
        matches!(self.slots.cadence, Cadence::Interval(_)).then_some(Action::Collect(slot))
    }

    /// Carries on from an earlier process, and counts the slots since it stopped.
    fn resume(&mut self, record: Option<&Record>) -> Option<Action> {
        let record = record?;
        self.latest = record.latest_slot;
        let planned = record
            .next
            .filter(|_| record.cadence == self.slots.cadence.to_string())?;
        self.missed(planned.slot..self.next?.slot)
    }

    /// Carries on from another cadence. A slot that was waiting out its jitter is kept, if this
    /// cadence has it too.
    fn succeed(&mut self, old: &Self, now: Timestamp) {
        self.latest = old.latest;
        let waiting = self
            .slots
            .last_at_or_before(now)
            .filter(|due| Some(due.slot) == old.next.map(|next| next.slot));
        self.next = waiting.or(self.next);
    }

    fn fire(&mut self, now: Timestamp) -> [Option<Action>; 2] {
        let planned = std::mem::replace(&mut self.next, self.slots.next_after(now));
        let Some((planned, due)) = planned.zip(self.slots.last_at_or_before(now)) else {
            return [None; 2];
        };
        let missed = self.missed(planned.slot..due.slot);
        let trigger = self.slots.cadence.trigger();
        let action = match self.latest.cmp(&Some(due.slot)) {
            std::cmp::Ordering::Equal => Action::PassOver(due.slot),
            order => Action::Collect(Slot {
                at: due.slot,
                trigger,
                may_be_held: order.is_gt() && trigger == Trigger::Schedule,
            }),
        };
        self.latest = self.latest.max(Some(due.slot));
        [missed, Some(action)]
    }

    /// A clock that has caught up with the latest slot was only behind, and missed none before that.
    /// Until then, that slot may be the one that was wrong.
    fn missed(&self, slots: Range<Timestamp>) -> Option<Action> {
        let latest = self.latest.filter(|latest| *latest <= slots.end);
        let since = timestamp::just_before(slots.start).max(latest.unwrap_or(Timestamp::MIN));
        let (slots, last) = self
            .slots
            .within(Window::new(since, timestamp::just_before(slots.end)))?;
        Some(Action::Missed { slots, last })
    }

    fn enter(&self, agenda: &mut Agenda<Arc<str>>) {
        agenda.set(
            Arc::clone(&self.slots.source),
            self.next.map(|next| next.at),
        );
    }

    fn step(&self, action: Action) -> Step {
        Step {
            source: Arc::clone(&self.slots.source),
            action,
        }
    }
}
