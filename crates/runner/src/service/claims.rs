//! The schedules that a replica holds, from each one's claim to its release.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::mem::take;
use std::sync::Arc;

use jiff::Timestamp;
use timewindow_store::schedules::{Stored, Verdict, Want, Write};

use super::handler::Handler;
use super::lane::Lane;
use super::runs::{Ended, Runs};
use super::settings::{Now, Settings};
use super::turn::{self, Turn};
use crate::{Attempt, End, Ending, Event, Record, Run};

const UNCOMMITTED: &str = "it returned Ok without committing timewindow.complete_run";

pub(super) struct Claims {
    settings: Arc<Settings>,
    lanes: BTreeMap<Arc<str>, Lane>,
    pub(super) runs: Runs,
    /// For the next exchange.
    writes: Vec<Write>,
    /// What follows each write: first those of the exchange under way, then `writes`.
    sequels: Vec<Sequel>,
    /// How many of `writes` have been tried.
    repeats: usize,
}

/// What to do once the store has judged a write.
enum Sequel {
    Nothing,
    /// Make the run, or hand back the record.
    Start(Box<Turn>, Attempt, Box<Record>),
    /// If the handler's transaction says otherwise, end the run again.
    Doubt(Box<Ended>),
}

impl Claims {
    pub(super) fn new(settings: Arc<Settings>, handlers: &[Handler], replica: i64) -> Self {
        let lane = |handler: &Handler| (Arc::clone(&handler.name), Lane::new(handler.clone()));
        Self {
            lanes: handlers.iter().map(lane).collect(),
            runs: Runs::new(Arc::clone(&settings), replica),
            writes: Vec::new(),
            sequels: Vec::new(),
            repeats: 0,
            settings,
        }
    }

    pub(super) fn wants(&self) -> Vec<Want> {
        self.lanes.values().filter_map(Lane::want).collect()
    }

    pub(super) fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// The writes for an exchange, and whether all of them have been tried before.
    pub(super) fn take_writes(&mut self) -> (Vec<Write>, bool) {
        let is_repeat = take(&mut self.repeats) == self.writes.len().max(1);
        (take(&mut self.writes), is_repeat)
    }

    /// Judges a schedule that the exchange `claim` has won.
    pub(super) fn open(&mut self, stored: &Stored, claim: i64, may_start: bool, now: Timestamp) {
        let Some(lane) = self.lanes.get_mut(&stored.definition.handler) else {
            return self.queue(turn::set_aside(stored, claim, now), Sequel::Nothing);
        };
        let spec = lane.spec(&stored.definition);
        match spec.and_then(|spec| Turn::open(stored, claim, &lane.handler, &spec, now)) {
            Ok((mut turn, Some(attempt))) if may_start => {
                lane.busy += 1;
                let (write, checkpoint) = turn.begin(attempt, lane.handler.exactly_once, now);
                let sequel = Sequel::Start(turn.into(), attempt, checkpoint.into());
                self.queue(write, sequel);
            }
            Ok((turn, _)) => self.queue(turn.release(now), Sequel::Nothing),
            Err(error) => {
                tracing::error!(key = &*stored.definition.key, "cannot be run: {error}");
                self.queue(turn::set_aside(stored, claim, now), Sequel::Nothing);
            }
        }
    }

    /// Goes on from the writes of an exchange. Those that have no verdict are tried again.
    pub(super) fn follow(
        &mut self,
        writes: Vec<Write>,
        verdicts: &[Verdict],
        may_start: bool,
        now: Now,
    ) {
        let later = self.sequels.split_off(writes.len());
        let sequels = std::mem::replace(&mut self.sequels, later);
        let verdicts = verdicts.iter().chain(repeat(&Verdict::Busy));
        for ((write, sequel), &verdict) in writes.into_iter().zip(sequels).zip(verdicts) {
            let job = &*write.key;
            let history = write.history.iter().filter(|_| verdict.is_written());
            for run in history.flat_map(|past| past.run.read::<Run>(job)) {
                self.settings.tell(Event::Recorded { job, run: &run });
            }
            match (sequel, verdict) {
                (sequel, Verdict::Busy) => {
                    self.repeats += 1;
                    self.queue(write, sequel);
                }
                (Sequel::Start(turn, attempt, _), Verdict::Written) if may_start => {
                    if let Some(run) = turn.plan.record().running() {
                        self.settings.tell(Event::Started { job, run });
                    }
                    let handler = &self.lanes[&turn.definition.handler].handler;
                    self.runs.start(handler, turn, attempt, now.steady);
                }
                (Sequel::Start(turn, _, checkpoint), _) => {
                    self.free(&turn);
                    if verdict.is_written() {
                        self.queue(turn.hand_back(*checkpoint, now.wall), Sequel::Nothing);
                    }
                }
                (Sequel::Doubt(ended), Verdict::Contradicted) => {
                    let ending = match ended.ending.kind {
                        End::Done => Ending::new(End::Failed, UNCOMMITTED),
                        _ => Ending::done(),
                    };
                    self.record(Ended { ending, ..*ended }, now.wall);
                }
                (_, Verdict::Fenced) => tracing::warn!(key = job, "a late write was refused"),
                _ => {}
            }
        }
    }

    /// Takes in a run that is over.
    pub(super) fn end(&mut self, ended: Ended, now: Timestamp) {
        self.free(&ended.turn);
        self.record(ended, now);
    }

    fn record(&mut self, ended: Ended, now: Timestamp) {
        let took = ended.took;
        if ended.turn.completion(&ended.ending).is_none() {
            return self.queue(ended.turn.end(ended.ending, took, now), Sequel::Nothing);
        }
        let write = Turn::clone(&ended.turn).end(ended.ending.clone(), took, now);
        self.queue(write, Sequel::Doubt(ended.into()));
    }

    fn free(&mut self, turn: &Turn) {
        if let Some(lane) = self.lanes.get_mut(&turn.definition.handler) {
            lane.busy -= 1;
        }
    }

    fn queue(&mut self, write: Write, sequel: Sequel) {
        self.writes.push(write);
        self.sequels.push(sequel);
    }
}
