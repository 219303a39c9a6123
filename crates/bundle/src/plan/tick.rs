//! One tick as a state machine: it is told the time and how children ended, and says what to do.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;

use super::order::Queue;
use super::record::{LastError, Promise, Run};
use super::{
    Due, Exited, Halt, Judgement, LeftOut, Outcome, Plan, Published, Reason, Record, Stamp, Status,
};

/// A tick in progress. Call [`next`](Self::next) until it returns `None`, then wait for a child
/// and report it to [`finish`](Self::finish). With no child left to wait for, the tick is over.
#[derive(Debug)]
pub(crate) struct Tick<'a> {
    plan: &'a Plan,
    known: Vec<Known>,
    turns: Vec<Turn>,
    queue: Queue,
    running: u32,
    admitted_any: bool,
    halt: Option<Halt>,
}

/// What is known of a section when the tick begins.
#[derive(Clone, Debug, Default)]
pub(crate) struct Known {
    pub(crate) record: Record,
    pub(crate) published: Published,
    pub(crate) part: Part,
}

/// The part that flags and the environment give a section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Part {
    #[default]
    WhenDue,
    Forced,
    LeftOut(LeftOut),
    MissingEnv(Vec<String>),
}

/// The time, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) now: Timestamp,
    /// Since the process started.
    pub(crate) elapsed: Duration,
}

/// What to do about a section. Either way its [record](Tick::record) may have changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Start it, and time it out after `allowed`.
    Start {
        section: usize,
        due: Due,
        allowed: Duration,
    },
    /// Nothing: it has its [outcome](Tick::outcome) without running.
    Settled { section: usize },
}

#[derive(Clone, Debug)]
enum Turn {
    Waiting,
    Running(Judgement),
    Settled {
        outcome: Outcome,
        /// Its data is fit for those that depend on it.
        usable: bool,
    },
}

impl<'a> Tick<'a> {
    /// `known` has an entry for each section.
    pub(crate) fn new(plan: &'a Plan, known: Vec<Known>) -> Self {
        Self {
            plan,
            queue: Queue::new(plan, |section| &known[section].record),
            turns: vec![Turn::Waiting; known.len()],
            known,
            running: 0,
            admitted_any: false,
            halt: None,
        }
    }

    /// Decides about the next section whose turn it is, if there is room for it to run.
    pub(crate) fn next(&mut self, at: Moment) -> Option<Step> {
        if self.running == self.plan.parallel.get() {
            return None;
        }
        let section = self.queue.pop()?;
        let Known {
            record,
            published,
            part,
        } = &self.known[section];
        let mut judgement = Judgement::of(&self.plan.sections[section], record, published, at.now);
        let fresh = judgement.due.is_none();
        if *part == Part::Forced {
            judgement.due.get_or_insert(Due::Forced);
        }
        let decision = match (part, &judgement.due) {
            (Part::LeftOut(why), _) => {
                let reason = Reason::LeftOut(*why);
                self.settle(
                    section,
                    Outcome {
                        reason,
                        due: None,
                        unpublished: false,
                        stalled: false,
                    },
                    fresh,
                );
                return Some(Step::Settled { section });
            }
            (Part::MissingEnv(names), _) => Err(Reason::MissingEnv(names.clone())),
            (_, None) => Err(Reason::Fresh {
                age: timestamp::age(judgement.made_at.unwrap_or(at.now), at.now),
            }),
            (_, Some(due)) => self
                .admit(section, at.elapsed)
                .map(|allowed| (due.clone(), allowed)),
        };
        self.note(section, &judgement, at.now);
        Some(match decision {
            Ok((due, allowed)) => {
                self.start(section, judgement, at.now);
                Step::Start {
                    section,
                    due,
                    allowed,
                }
            }
            Err(reason) => {
                self.conclude(section, judgement, reason, fresh, at.now);
                Step::Settled { section }
            }
        })
    }

    /// Takes the result of a [`Step::Start`].
    pub(crate) fn finish(&mut self, section: usize, how: Exited, took: Duration, now: Timestamp) {
        let Turn::Running(judgement) = self.turns[section].clone() else {
            return;
        };
        self.running -= 1;
        let status = how.status();
        let Known {
            record, published, ..
        } = &mut self.known[section];
        record.last_run = record.last_run.map(|run| Run {
            took,
            status: Some(status),
            ..run
        });
        if let Status::Ran | Status::TimedOut = status {
            record.remember(took);
        }
        if status == Status::Ran {
            record.last_success = record.last_run.map(|run| run.started_at);
            record.promised = self.plan.sections[section].keys.main().map(|key| Promise {
                key: key.to_owned(),
                before: published.clock.and_then(Stamp::time),
            });
        }
        self.conclude(
            section,
            judgement,
            Reason::Exited { how, took },
            status == Status::Ran,
            now,
        );
    }

    /// Starts nothing more. The first reason given stands.
    pub(crate) fn halt(&mut self, why: Halt) {
        self.halt.get_or_insert(why);
    }

    pub(crate) fn record(&self, section: usize) -> &Record {
        &self.known[section].record
    }

    /// `None` until the section is settled or finished.
    pub(crate) fn outcome(&self, section: usize) -> Option<&Outcome> {
        match &self.turns[section] {
            Turn::Settled { outcome, .. } => Some(outcome),
            Turn::Waiting | Turn::Running(_) => None,
        }
    }

    /// The outcomes so far, with their sections, in the order of the file.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = (usize, &Outcome)> {
        (0..self.turns.len()).filter_map(|section| Some((section, self.outcome(section)?)))
    }

    /// What the next tick would know, if no key changed meanwhile.
    pub(crate) fn into_known(self) -> Vec<Known> {
        self.known
    }

    /// How long a due section may run, or why it may not start.
    fn admit(&self, section: usize, elapsed: Duration) -> Result<Duration, Reason> {
        if let Some(blocked) = self.blocker(section) {
            return Err(blocked);
        }
        if let Some(why) = self.halt {
            return Err(Reason::Halted(why));
        }
        let timeout = self.plan.sections[section].timeout;
        let Some(budget) = self.plan.budget else {
            return Ok(timeout);
        };
        let fits = if self.admitted_any {
            budget.admits(elapsed, timeout)
        } else {
            budget.admits_first(elapsed, timeout)
        };
        let left = budget.remaining(elapsed);
        if fits {
            // A first admission that was let off some time must still be dead by the budget.
            Ok(timeout.min(left.saturating_sub(budget.kill_grace())))
        } else {
            Err(Reason::NoTime {
                needed: timeout.saturating_add(budget.kill_grace()),
                left,
            })
        }
    }

    fn blocker(&self, section: usize) -> Option<Reason> {
        let queued = self.known[section].record.queued;
        self.plan.sections[section]
            .depends_on
            .iter()
            .find_map(|&dependency| {
                let Turn::Settled {
                    outcome,
                    usable: false,
                } = &self.turns[dependency]
                else {
                    return None;
                };
                let status = outcome.status();
                // A queued section had what it needed when it was deferred. Only a run that has just
                // gone wrong can have spoiled that.
                let spoiled = matches!(status, Status::Failed | Status::TimedOut);
                (!queued || spoiled).then(|| Reason::Blocked {
                    dependency: self.plan.sections[dependency].name.clone(),
                    status,
                })
            })
    }

    /// Records what the section's keys and clock showed.
    fn note(&mut self, section: usize, judgement: &Judgement, now: Timestamp) {
        let Known {
            record, published, ..
        } = &mut self.known[section];
        record.published = published.clock.and(judgement.made_at).or(record.published);
        record.promised.take_if(|_| !judgement.unpublished);
        if judgement.due.is_some() {
            record.due_since = Some(record.due_since.map_or(now, |since| since.min(now)));
        }
    }

    fn start(&mut self, section: usize, judgement: Judgement, now: Timestamp) {
        let record = &mut self.known[section].record;
        let took = self.plan.sections[section].timeout;
        // Stored before the child can stamp a key, in case the runner does not live to see it end.
        record.last_run = Some(Run {
            started_at: now,
            took,
            status: None,
        });
        record.promised = None;
        record.leave_queue();
        self.turns[section] = Turn::Running(judgement);
        self.running += 1;
        self.admitted_any = true;
    }

    /// Gives a section that took part its outcome, and counts a miss if it was one.
    fn conclude(
        &mut self,
        section: usize,
        judgement: Judgement,
        reason: Reason,
        usable: bool,
        now: Timestamp,
    ) {
        let Judgement {
            due, unpublished, ..
        } = judgement;
        let mut outcome = Outcome {
            reason,
            due,
            unpublished,
            stalled: false,
        };
        let (status, record) = (outcome.status(), &mut self.known[section].record);
        if status != Status::Skipped {
            record.last_status = Some(status);
        }
        if let Some(reason) = outcome.complaint() {
            record.last_error = Some(LastError { at: now, reason });
        }
        if status == Status::Ran || outcome.due.is_none() {
            record.owe_nothing();
        } else {
            record.misses = record.misses.saturating_add(1);
            if let Status::Deferred | Status::Blocked = status {
                record.waits = record.waits.saturating_add(1);
                record.queued = status == Status::Deferred;
            } else {
                record.leave_queue();
            }
            let section = &self.plan.sections[section];
            let since = record.aging_since(section).unwrap_or(now);
            outcome.stalled = section.cadence.is_stalled(since, record.misses, now);
        }
        self.settle(section, outcome, usable);
    }

    fn settle(&mut self, section: usize, outcome: Outcome, usable: bool) {
        self.turns[section] = Turn::Settled { outcome, usable };
        self.queue.settle(section);
    }
}
