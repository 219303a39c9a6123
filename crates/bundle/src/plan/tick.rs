//! One tick as a state machine: it is told the time and how runs ended, and says what to do.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_runner::{Attempt, CatchUp, Hold, Obstacle, Plan, Trigger};

use super::note::Promise;
use super::order::Queue;
use super::{
    Bundle, Due, Judgement, Known, LeftOut, Miss, Note, Outcome, Part, Reason, Run, Stamp, Status,
};

/// A tick in progress. Call [`next`](Self::next) until it returns `None`, then wait for a run and
/// report it to [`finish`](Self::finish). With no run left to wait for, the tick is over.
#[derive(Debug)]
pub(crate) struct Tick<'a> {
    pub(super) bundle: &'a Bundle,
    /// An entry for each section.
    pub(crate) known: Vec<Known>,
    /// Each section's outcome so far.
    pub(crate) outcomes: Vec<Option<Outcome>>,
    /// What keeps every section from starting, that the tick cannot see for itself.
    pub(crate) held: Option<Reason>,
    /// The next tick will not know what this one left owed.
    pub(crate) is_forgetful: bool,
    queue: Queue,
    /// Sections that have run, and have another firing to run.
    unfinished: Vec<usize>,
    running: u32,
    /// Nothing has been admitted yet.
    is_first: bool,
}

/// The time, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) now: Timestamp,
    /// Since the process started.
    pub(crate) elapsed: Duration,
}

/// What to do about a section.
#[derive(Debug)]
pub(crate) enum Step {
    Start(Box<Start>),
    /// Nothing: it has its outcome without a further run.
    Settled(usize),
}

/// A run that has been admitted.
#[derive(Debug)]
pub(crate) struct Start {
    pub(crate) section: usize,
    pub(crate) due: Due,
    pub(crate) attempt: Attempt,
    /// To begin and end the attempt on.
    pub(crate) plan: Plan,
    /// To store with the start, in case the runner does not live to see the end.
    pub(crate) note: Note,
    /// It is the first, so the gate has vouched for it.
    pub(crate) is_vouched_for: bool,
    judgement: Judgement,
}

impl<'a> Tick<'a> {
    pub(crate) fn new(bundle: &'a Bundle, known: Vec<Known>) -> Self {
        Self {
            bundle,
            queue: Queue::new(bundle, &known),
            outcomes: vec![None; known.len()],
            known,
            held: None,
            is_forgetful: false,
            unfinished: Vec::new(),
            running: 0,
            is_first: true,
        }
    }

    /// Makes the first admission as strict as the others, for a tick that began past its headroom.
    pub(crate) fn forgo_headroom(&mut self) {
        self.is_first = false;
    }

    /// The section that [`next`](Self::next) would decide about.
    pub(crate) fn upcoming(&self) -> Option<usize> {
        self.unfinished.last().copied().or(self.queue.peek())
    }

    /// Decides about the next section whose turn it is, if there is room for it to run.
    pub(crate) fn next(&mut self, at: Moment) -> Option<Step> {
        if self.running == self.bundle.parallel.get() {
            return None;
        }
        let section = self.unfinished.pop().or_else(|| self.queue.pop())?;
        let known = &mut self.known[section];
        let mut judgement = Judgement::of(&self.bundle.sections[section], known, at.now);
        if !known.part.is_left_out() {
            known.observe(&judgement, at.now);
        }
        if known.part == Part::Forced {
            let at_start = self.bundle.sections[section].at_start;
            (judgement.due).get_or_insert(if at_start { Due::Reboot } else { Due::Forced });
        }
        let reason = match (&known.part, judgement.due.clone()) {
            (Part::LeftOut(why), _) => Reason::LeftOut(*why),
            _ if known.plan.pause.is_some() => Reason::Held(Obstacle::Paused),
            (Part::Unfit(why), _) => Reason::Unfit(why.clone()),
            (_, None) => match known.plan.why_lost() {
                Some(why) => Reason::Lost(why.to_owned()),
                None => Reason::NotDue {
                    age: judgement.made_at.map(|made| timestamp::age(made, at.now)),
                    fault: judgement.fault.clone(),
                },
            },
            (_, Some(due)) => match self.admit(section, due, &judgement, at) {
                Ok(start) => return Some(Step::Start(Box::new(start))),
                Err(reason) => reason,
            },
        };
        self.conclude(section, judgement, reason, at.now);
        Some(Step::Settled(section))
    }

    /// Takes the run that came of `start`, or what kept it from being made.
    pub(crate) fn finish(&mut self, start: Start, result: Result<Run, Obstacle>, now: Timestamp) {
        let (section, mut judgement) = (start.section, start.judgement);
        let known = &mut self.known[section];
        known.plan = start.plan;
        self.running -= 1;
        let run = match result {
            Ok(run) => run,
            Err(obstacle) => return self.conclude(section, judgement, Reason::Held(obstacle), now),
        };
        let before = std::mem::replace(&mut known.note, start.note);
        known.note.ran(&run, known.plan.record().last_start);
        judgement.is_usable = run.how.status() == Status::Ran;
        let key = self.bundle.sections[section].keys.main();
        known.note.promised = key.filter(|_| judgement.is_usable).map(|key| Promise {
            key: key.to_owned(),
            before: known.published.clock.and_then(Stamp::time),
        });
        if run.how.end().is_free() {
            // It used no attempt, and did not make up for an earlier run that failed to publish.
            known.note.spare_attempts = before.spare_attempts;
            known.note.promised = before.promised;
        }
        known.has_run = true;
        if known.plan.next_attempt().is_some() {
            self.outcome(section, judgement, Reason::Ran(run));
            self.unfinished.push(section);
        } else {
            self.conclude(section, judgement, Reason::Ran(run), now);
        }
    }

    fn admit(
        &mut self,
        section: usize,
        due: Due,
        judgement: &Judgement,
        at: Moment,
    ) -> Result<Start, Reason> {
        let Known { plan, note, .. } = &self.known[section];
        let forced = self.known[section].part == Part::Forced;
        let (attempt, spare_attempts) = match (plan.next_attempt(), &due) {
            (Some(attempt), _) => {
                let allowed = plan.spec().attempts.get();
                (attempt, allowed.saturating_sub(attempt.number))
            }
            (None, Due::Forced) => (plan.unscheduled(Trigger::Demand), note.spare_attempts),
            (None, _) => {
                let trigger = if forced {
                    Trigger::Demand
                } else {
                    Trigger::Interval
                };
                (
                    plan.unscheduled(trigger),
                    note.spare_attempts.saturating_sub(1),
                )
            }
        };
        let obstacle = self.blocker(section);
        (obstacle.or_else(|| self.awaited(section, attempt, at.now))).map_or(Ok(()), Err)?;
        let mut plan = plan.clone();
        if forced {
            plan.waive_backoff();
        }
        if let Some(Hold::Backoff { left }) = plan.hold(attempt, at.now) {
            return Err(Reason::Held(Obstacle::Backoff(left)));
        }
        (self.bundle.admit(section, at.elapsed, self.is_first)).map_err(Reason::Held)?;
        self.running += 1;
        Ok(Start {
            section,
            due,
            attempt,
            plan,
            note: Note {
                promised: None,
                spare_attempts,
                waits: 0,
                queued: false,
                ..note.clone()
            },
            is_vouched_for: std::mem::take(&mut self.is_first),
            judgement: judgement.clone(),
        })
    }

    fn blocker(&self, section: usize) -> Option<Reason> {
        let (sections, Known { note, has_run, .. }) = (&self.bundle.sections, &self.known[section]);
        // A queued section had what it needed when it was deferred.
        let had_it = note.queued || *has_run;
        let dependencies = sections[section].dependencies().filter_map(|other| {
            let outcome = self.outcomes[other].as_ref();
            let outcome = outcome.filter(|outcome| !outcome.waits_for_jitter())?;
            Some((&*sections[other].spec.name, outcome, had_it))
        });
        let spoiled = || {
            let mut dependencies = sections[section].dependencies();
            let other =
                dependencies.find(|&other| self.known[other].is_spoiled(&sections[other]))?;
            Some(Reason::Blocked {
                dependency: sections[other].spec.name.clone(),
                status: Status::Failed,
                by_pause: false,
            })
        };
        let beside = || {
            let is_running =
                |&other: &usize| self.known[other].part == Part::LeftOut(LeftOut::Running);
            let other = sections[section].predecessors().find(is_running)?;
            Some(Reason::Beside(sections[other].spec.name.clone()))
        };
        let unmet = || super::blocker(dependencies).or_else(spoiled);
        self.held.clone().or_else(beside).or_else(unmet)
    }

    /// The predecessor that would have gone first, but for jitter.
    fn awaited(&self, index: usize, attempt: Attempt, now: Timestamp) -> Option<Reason> {
        let (sections, is_firing) = (&self.bundle.sections, attempt.firings != 0);
        let (section, spec) = (&sections[index], &sections[index].spec);
        // Later slots do not count, or a predecessor that always has one held back would starve it.
        let (is_each, slot) = (is_firing && spec.catch_up == CatchUp::Each, attempt.slot());
        let due_since = self.known[index].note.due_since;
        let since = due_since.filter(|_| !is_each).unwrap_or(slot).min(slot);
        let is_held_back = |other: usize| {
            let (known, ahead) = (&self.known[other], &sections[other].spec);
            let takes_part = !known.part.is_left_out() && known.plan.pause.is_none();
            (takes_part || section.depends_on.contains(&other))
                && (is_each || !known.has_run)
                && ahead.coming_slot(known.plan.now()) <= since
        };
        // Likewise for one that is itself waiting.
        let is_ahead = |known: &Known| {
            if is_each {
                (known.plan.next_attempt()).is_none_or(|next| next.slot() <= slot)
            } else {
                !known.has_run && known.note.due_since <= due_since
            }
        };
        // The firing must last until the next tick, even if that is half a period late.
        let outlasts = |other: usize| {
            let (cap, period) = (spec.longest_delay(), self.bundle.period);
            let next_tick = timestamp::add(now, period.saturating_add(period / 2));
            !self.is_forgetful
                && spec.catch_up != CatchUp::None
                && sections[other].spec.jitter.max() < cap
                && next_tick < timestamp::add(slot, cap.saturating_add(spec.jitter.max()))
        };
        let other = section.predecessors().find(|&other| {
            let (known, outcome) = (&self.known[other], self.outcomes[other].as_ref());
            outcome.is_some_and(|outcome| {
                let is_waiting = outcome.waits_for_jitter();
                // A dependency that has yet to do any of its due work is never usable.
                is_waiting && !known.has_run && section.depends_on.contains(&other)
                    || (is_waiting && is_ahead(known) || is_held_back(other))
                        && (!is_firing || outlasts(other))
            })
        })?;
        Some(Reason::Awaits(sections[other].spec.name.clone()))
    }

    /// Gives a section an outcome. Of several runs, a failure stands.
    fn outcome(&mut self, section: usize, judgement: Judgement, reason: Reason) -> &mut Outcome {
        let earlier = self.outcomes[section].take();
        let mut outcome = Outcome {
            reason,
            due: judgement.due,
            is_usable: judgement.is_usable,
            unpublished: judgement.fault.filter(|_| judgement.unpublished),
            has_succeeded: false,
            stalled: false,
            lost: self.known[section].plan.tally().lost,
        };
        outcome.has_succeeded = outcome.status() == Status::Ran;
        if let Some(earlier) = earlier {
            outcome.has_succeeded |= earlier.has_succeeded;
            outcome.unpublished.clone_from(&earlier.unpublished);
            if earlier.status().is_failure() && !outcome.is_stopped() {
                (outcome.reason, outcome.is_usable) = (earlier.reason, false);
            }
        }
        self.outcomes[section].insert(outcome)
    }

    /// Gives a section its last outcome, and counts a miss if it was one.
    fn conclude(&mut self, index: usize, judgement: Judgement, reason: Reason, now: Timestamp) {
        let mut outcome = self.outcome(index, judgement, reason).clone();
        let (status, Known { note, has_run, .. }) = (outcome.status(), &mut self.known[index]);
        if status == Status::Disabled || outcome.waits_for_pause() {
            outcome.unpublished = None;
        }
        if !matches!(status, Status::Skipped | Status::Disabled | Status::Paused) {
            note.last_status = Some(status);
        }
        // The cause of a backoff is the failed run.
        let is_recorded = status != Status::Ran
            && matches!(
                outcome.reason,
                Reason::Ran(_) | Reason::Held(Obstacle::Backoff(_))
            );
        let is_trouble = !is_recorded && !outcome.waits_for_jitter();
        if let Some(reason) = outcome.complaint().filter(|_| is_trouble) {
            note.last_miss = Some(Miss { at: now, reason });
        }
        if status == Status::Disabled {
            outcome.due = None;
        } else if outcome.has_succeeded || outcome.due.is_none() || outcome.waits_for_pause() {
            note.owe_nothing();
        } else {
            note.misses = (note.misses).saturating_add((!outcome.waits_for_jitter()).into());
            if matches!(status, Status::Deferred | Status::Blocked) && !*has_run {
                note.waits = note.waits.saturating_add(1);
                note.queued = status == Status::Deferred;
            } else {
                note.leave_queue();
            }
            outcome.stalled = note.is_stalled(&self.bundle.sections[index], now);
        }
        self.outcomes[index] = Some(outcome);
        self.queue.settle(index);
    }
}
