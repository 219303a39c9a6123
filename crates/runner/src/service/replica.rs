//! One replica's loop. It has one exchange with the store under way at a time, and all that comes
//! up meanwhile shares the next.

use std::collections::HashMap;
use std::future::pending;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_store::Error;
use timewindow_store::schedules::{Exchange, Fence, Reply, Stored, Verdict, Write};
use tokio::sync::{mpsc, oneshot, watch};

use super::handler::Handler;
use super::lane::Lane;
use super::runs::{Ended, Runs};
use super::settings::{Command, Settings, Settled};
use super::turn::{self, Turn};
use crate::scheduler::Work;
use crate::{Attempt, End, Ending, Event, Record, Run};

/// The wait before an exchange that only repeats what failed, or found its row locked.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How long, in real time, a test's clock waits for a handler that neither ends nor sleeps.
const STUCK: Duration = Duration::from_secs(3);

pub(super) struct Replica {
    settings: Arc<Settings>,
    lanes: HashMap<Arc<str>, Lane>,
    commands: mpsc::UnboundedReceiver<Command>,
    changes: Option<watch::Receiver<()>>,
    runs: Runs,
    /// That of the latest exchange.
    fence: Fence,
    unanswered: Option<i64>,
    /// How many of those that are unanswered took too long.
    timeouts: u8,
    writes: Vec<Write>,
    /// What follows each of `writes`.
    sequels: Vec<Sequel>,
    /// How many of `writes` have been tried.
    repeats: usize,
    is_exchanging: bool,
    is_draining: bool,
    /// When something may be due.
    look_at: Timestamp,
    /// The latest readings of the clock, and of the steady time.
    now: (Timestamp, Timestamp),
    /// Steady: when the next heartbeat is due, and until when no other replica takes over.
    beat_at: Timestamp,
    safe_until: Timestamp,
    /// Steady. An outage ends every lease, so the first replica back gives the others a moment to
    /// record their runs before it claims, and so takes over.
    claims_from: Timestamp,
    settling: Vec<oneshot::Sender<Settled>>,
    has_worked: bool,
}

/// What to do once the store has judged a write.
pub(super) enum Sequel {
    Nothing,
    /// Make the run, or hand back the record.
    Start(Box<Turn>, Attempt, Box<Record>),
    /// If the handler's transaction says otherwise, end the run again.
    Doubt(Box<Ended>),
}

pub(super) struct Answered {
    exchange: Exchange,
    sequels: Vec<Sequel>,
    sent: Timestamp,
    reply: Result<Reply, Error>,
}

impl Replica {
    pub(super) fn new(
        settings: Arc<Settings>,
        handlers: &[Handler],
        commands: mpsc::UnboundedReceiver<Command>,
    ) -> Self {
        let lane = |handler: &Handler| (Arc::clone(&handler.name), Lane::new(handler.clone()));
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self {
            lanes: handlers.iter().map(lane).collect(),
            commands,
            changes: settings.store.changes(),
            runs: Runs::new(Arc::clone(&settings)),
            fence: Fence {
                replica: (high ^ low).cast_signed(),
                sequence: 0,
            },
            unanswered: None,
            timeouts: 0,
            writes: Vec::new(),
            sequels: Vec::new(),
            repeats: 0,
            is_exchanging: false,
            is_draining: false,
            look_at: Timestamp::MIN,
            now: (Timestamp::MIN, Timestamp::MIN),
            beat_at: Timestamp::MIN,
            safe_until: Timestamp::MIN,
            claims_from: Timestamp::MIN,
            settling: Vec::new(),
            has_worked: false,
            settings,
        }
    }

    /// Takes in the time, the runs that have ended, and the deadlines that have passed.
    fn tend(&mut self, now: Timestamp) {
        if now < self.now.0 {
            self.look_at = Timestamp::MIN;
        }
        let steady = self.settings.steady();
        self.now = (now, steady);
        while let Some(ended) = self.runs.try_next(steady) {
            self.free(&ended.turn);
            self.end(ended);
        }
        if self.safe_until <= steady {
            self.runs
                .interrupt("its replica lost touch with the store", steady);
            self.safe_until = Timestamp::MAX;
        }
        self.runs.enforce(steady);
    }

    /// The reading of the clock at which the steady time is `deadline`.
    fn on_the_clock(&self, deadline: Timestamp) -> Timestamp {
        if deadline == Timestamp::MAX {
            return deadline;
        }
        timestamp::add(self.now.0, timestamp::age(self.now.1, deadline))
    }

    /// When the next exchange is due.
    fn exchange_at(&self) -> Timestamp {
        let seeks = !self.is_draining && !self.lanes.is_empty();
        let polls = seeks && self.changes.is_none() && !self.settings.is_simulated();
        let times = [
            (!self.writes.is_empty()).then_some(Timestamp::MIN),
            seeks.then_some(self.look_at),
            (polls || !self.runs.is_empty()).then(|| self.on_the_clock(self.beat_at)),
        ];
        let first = times.into_iter().flatten().min();
        first
            .filter(|_| !self.is_exchanging)
            .unwrap_or(Timestamp::MAX)
    }

    fn waking(&self) -> Timestamp {
        let lapse = if self.runs.is_empty() {
            Timestamp::MAX
        } else {
            self.safe_until
        };
        (self.exchange_at()).min(self.on_the_clock(self.runs.deadline().min(lapse)))
    }

    fn prepare(&mut self) -> Exchange {
        self.fence.sequence += 1;
        (self.is_exchanging, self.look_at, self.repeats) = (true, Timestamp::MAX, 0);
        let waits = self.now.1 < self.claims_from;
        if waits {
            self.look_at = self.on_the_clock(self.claims_from);
        }
        let wants = self.lanes.values().filter_map(Lane::want);
        // In whole hours, so that a store need seldom look for what to prune.
        let oldest = timestamp::sub(self.now.0, self.settings.history).as_second();
        Exchange {
            fence: self.fence,
            now: self.now.0,
            simulated: self.settings.is_simulated(),
            lease: self.settings.term.lease(),
            unanswered: self.unanswered,
            writes: take(&mut self.writes),
            forget_before: Timestamp::from_second(oldest / 3600 * 3600).unwrap_or_default(),
            wants: wants.filter(|_| !(self.is_draining || waits)).collect(),
        }
    }

    fn queue(&mut self, write: Write, sequel: Sequel) {
        self.writes.push(write);
        self.sequels.push(sequel);
    }

    fn open(&mut self, stored: &Stored) {
        let (claim, now) = (self.fence.sequence, self.now.0);
        let Some(lane) = self.lanes.get_mut(&stored.definition.handler) else {
            return self.queue(turn::set_aside(stored, claim, now), Sequel::Nothing);
        };
        let spec = lane.spec(&stored.definition);
        match spec.and_then(|spec| Turn::open(stored, claim, &lane.handler, &spec, now)) {
            Ok((mut turn, Some(attempt))) if !self.is_draining => {
                lane.busy += 1;
                let (write, checkpoint) = turn.begin(attempt, lane.handler.exactly_once, now);
                self.queue(
                    write,
                    Sequel::Start(turn.into(), attempt, checkpoint.into()),
                );
            }
            Ok((turn, _)) => self.queue(turn.release(now), Sequel::Nothing),
            Err(error) => {
                tracing::error!(key = &*stored.definition.key, "cannot be run: {error}");
                self.queue(turn::set_aside(stored, claim, now), Sequel::Nothing);
            }
        }
    }

    fn follow(&mut self, write: Write, sequel: Sequel, verdict: Verdict) {
        let job = &*write.key;
        let history = write.history.iter().filter(|_| verdict.is_written());
        for run in history.flat_map(|past| past.run.read::<Run>(job)) {
            self.settings.tell(Event::Recorded { job, run: &run });
        }
        let may_start = !self.is_draining && self.now.1 < self.safe_until;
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
                (self.runs).start(handler, turn, attempt, self.fence.replica, self.now.1);
            }
            (Sequel::Start(turn, _, checkpoint), _) => {
                self.free(&turn);
                if verdict.is_written() {
                    self.queue(turn.hand_back(*checkpoint, self.now.0), Sequel::Nothing);
                }
            }
            (Sequel::Doubt(ended), Verdict::Contradicted) => {
                let ending = match ended.ending.kind {
                    End::Done => Ending::new(
                        End::Failed,
                        "it returned Ok without committing timewindow.complete_run",
                    ),
                    _ => Ending::done(),
                };
                self.end(Ended { ending, ..*ended });
            }
            (_, Verdict::Fenced) => {
                tracing::warn!(key = job, "a write came after its claim had ended")
            }
            _ => {}
        }
    }

    fn free(&mut self, turn: &Turn) {
        if let Some(lane) = self.lanes.get_mut(&turn.definition.handler) {
            lane.busy -= 1;
        }
        self.look_at = Timestamp::MIN;
    }

    fn end(&mut self, ended: Ended) {
        let (took, now) = (ended.took, self.now.0);
        if ended.turn.completion(&ended.ending).is_none() {
            return self.queue(ended.turn.end(ended.ending, took, now), Sequel::Nothing);
        }
        let write = Turn::clone(&ended.turn).end(ended.ending.clone(), took, now);
        self.queue(write, Sequel::Doubt(ended.into()));
    }

    fn obey(&mut self, command: Command) {
        self.look_at = Timestamp::MIN;
        match command {
            Command::Look => {}
            Command::Drain => self.is_draining = true,
            Command::Cancel => {
                (self.runs).interrupt("its replica shut down", self.settings.steady())
            }
            Command::Abort => self.runs.abort(),
            Command::Settle(answer) => self.settling.push(answer),
        }
    }

    fn settle(&mut self) {
        if !(self.settling.is_empty() || self.is_exchanging)
            && let Some(until) = self.runs.asleep_until(self.now.0)
        {
            let (worked, next) = (take(&mut self.has_worked), until.min(self.waking()));
            for answer in self.settling.drain(..) {
                let _ = answer.send(Settled { worked, next });
            }
        }
    }

    fn note(&self, fault: Option<&Error>) {
        if self.settings.fault.borrow().as_ref() != fault {
            match fault {
                Some(error) => tracing::error!("no run can start or be recorded: {error}"),
                None => tracing::info!("the store answers again"),
            }
            self.settings.fault.send_replace(fault.cloned());
        }
    }
}

impl Work for Replica {
    type Done = Answered;

    /// One exchange, and room, so that the timer runs beside it.
    fn limit(&self) -> usize {
        2
    }

    fn next(&mut self, now: Timestamp) -> Option<impl Future<Output = Answered> + use<>> {
        while let Ok(command) = self.commands.try_recv() {
            self.obey(command);
        }
        self.tend(now);
        if now < self.exchange_at() {
            self.settle();
            return None;
        }
        let pauses = self.unanswered.is_some() || self.repeats == self.writes.len().max(1);
        let (exchange, sequels) = (self.prepare(), take(&mut self.sequels));
        let (settings, sent) = (Arc::clone(&self.settings), self.now.1);
        let patience = settings.term.patience(self.timeouts);
        Some(async move {
            if pauses {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            let reply = tokio::time::timeout(patience, settings.store.exchange(&exchange)).await;
            let reply = reply.unwrap_or(Err(Error::TimedOut(patience)));
            // A store that never waits must not keep the thread from the handlers.
            tokio::task::coop::consume_budget().await;
            Answered {
                exchange,
                sequels,
                sent,
                reply,
            }
        })
    }

    fn finish(&mut self, answered: Answered, now: Timestamp) {
        let Answered {
            exchange,
            sequels,
            sent,
            reply,
        } = answered;
        // Before the lease counts as renewed: it may have lapsed meanwhile.
        self.tend(now);
        self.note(reply.as_ref().err());
        self.is_exchanging = false;
        self.beat_at = timestamp::add(sent, self.settings.term.beat());
        let writes = exchange.writes.into_iter().zip(sequels);
        let Ok(reply) = reply else {
            let timed_out = matches!(reply, Err(Error::TimedOut(_)));
            self.timeouts = self.timeouts.saturating_add(timed_out.into());
            if self.safe_until == Timestamp::MAX {
                self.claims_from = timestamp::add(self.now.1, self.settings.term.beat());
            }
            self.unanswered.get_or_insert(exchange.fence.sequence);
            self.look_at = Timestamp::MIN;
            return writes.for_each(|(write, sequel)| self.queue(write, sequel));
        };
        (self.unanswered, self.timeouts) = (None, 0);
        self.safe_until = timestamp::add(sent, self.settings.term.safe());
        self.look_at = self.look_at.min(reply.next.unwrap_or(Timestamp::MAX));
        self.has_worked |= !(reply.verdicts.is_empty() && reply.claimed.is_empty());
        for ((write, sequel), verdict) in writes.zip(reply.verdicts) {
            self.follow(write, sequel, verdict);
        }
        reply.claimed.iter().for_each(|stored| self.open(stored));
    }

    fn quiet(&self) -> Option<Range<Timestamp>> {
        let is_over = self.is_draining
            && !self.is_exchanging
            && self.runs.is_empty()
            && self.writes.is_empty();
        (!is_over).then(|| self.now.0..self.waking())
    }

    async fn changed(&mut self) {
        let changes = async {
            match &mut self.changes {
                Some(changes) => changes.changed().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            Some(command) = self.commands.recv() => self.obey(command),
            Some(ended) = self.runs.next() => {
                self.tend(self.settings.clock.now());
                self.free(&ended.turn);
                self.end(ended);
            }
            Ok(()) = changes => self.look_at = Timestamp::MIN,
            () = async { tokio::time::sleep(STUCK).await }, if !self.settling.is_empty() => self.runs.stop_waiting(),
        }
    }
}
