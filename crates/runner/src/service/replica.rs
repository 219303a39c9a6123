//! One replica's loop: when to go to the store. All that comes up during one exchange shares the next.

use std::future::pending;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow_store::schedules::Verdict;
use tokio::sync::{mpsc, oneshot, watch};

use super::claims::Claims;
use super::handler::Handler;
use super::link::{Answered, Link};
use super::settings::{Command, Now, Settings, Settled};
use crate::scheduler::Work;

/// How long, in real time, a test's clock waits for a handler that neither ends nor sleeps.
const STUCK: Duration = Duration::from_secs(3);

pub(super) struct Replica {
    settings: Arc<Settings>,
    link: Link,
    claims: Claims,
    commands: mpsc::UnboundedReceiver<Command>,
    changes: Option<watch::Receiver<()>>,
    has_handlers: bool,
    is_draining: bool,
    /// When something may be due.
    look_at: Timestamp,
    now: Now,
    settling: Vec<oneshot::Sender<Settled>>,
    has_worked: bool,
}

impl Replica {
    pub(super) fn new(
        settings: Arc<Settings>,
        handlers: &[Handler],
        commands: mpsc::UnboundedReceiver<Command>,
    ) -> Self {
        let link = Link::new(Arc::clone(&settings));
        Self {
            claims: Claims::new(Arc::clone(&settings), handlers, link.fence.replica),
            link,
            commands,
            changes: settings.store.changes(),
            has_handlers: !handlers.is_empty(),
            is_draining: false,
            look_at: Timestamp::MIN,
            now: Now::default(),
            settling: Vec::new(),
            has_worked: false,
            settings,
        }
    }

    /// Takes in the time, the runs that have ended, and the deadlines that have passed.
    fn tend(&mut self, wall: Timestamp) {
        if wall < self.now.wall {
            self.look_at = Timestamp::MIN;
        }
        let steady = self.settings.steady();
        self.now = Now { wall, steady };
        while let Some(ended) = self.claims.runs.try_next(steady) {
            self.claims.end(ended, wall);
        }
        if self.link.safe_until.take_if(|end| *end <= steady).is_some() {
            (self.claims.runs).interrupt("its replica lost touch with the store", steady);
        }
        self.claims.runs.enforce(steady);
    }

    /// When the next exchange is due.
    fn exchange_at(&self) -> Timestamp {
        let seeks = self.has_handlers && !self.is_draining;
        let polls = seeks && self.changes.is_none() && !self.settings.is_simulated();
        let times = [
            self.claims.has_writes().then_some(Timestamp::MIN),
            seeks.then_some(self.look_at),
            (polls || !self.claims.runs.is_empty()).then(|| self.now.wall_at(self.link.beat_at)),
        ];
        let times = times.into_iter().flatten().filter(|_| !self.link.is_busy);
        times.min().unwrap_or(Timestamp::MAX)
    }

    fn waking(&self) -> Timestamp {
        let runs = &self.claims.runs;
        let lapse = self.link.safe_until.filter(|_| !runs.is_empty());
        let deadline = runs.deadline().min(lapse.unwrap_or(Timestamp::MAX));
        self.exchange_at().min(self.now.wall_at(deadline))
    }

    fn obey(&mut self, command: Command) {
        self.look_at = Timestamp::MIN;
        let runs = &mut self.claims.runs;
        match command {
            Command::Look => {}
            Command::Drain => self.is_draining = true,
            Command::Cancel => runs.interrupt("its replica shut down", self.settings.steady()),
            Command::Abort => runs.abort(),
            Command::Settle(answer) => self.settling.push(answer),
        }
    }

    fn settle(&mut self) {
        if !(self.settling.is_empty() || self.link.is_busy)
            && let Some(until) = self.claims.runs.asleep_until(self.now.wall)
        {
            let (worked, next) = (take(&mut self.has_worked), until.min(self.waking()));
            for answer in self.settling.drain(..) {
                let _ = answer.send(Settled { worked, next });
            }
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
        let mut wants = Vec::new();
        self.look_at = Timestamp::MAX;
        if self.now.steady < self.link.claims_from {
            self.look_at = self.now.wall_at(self.link.claims_from);
        } else if !self.is_draining {
            wants = self.claims.wants();
        }
        let (writes, is_repeat) = self.claims.take_writes();
        Some(self.link.send(writes, wants, is_repeat, self.now))
    }

    fn finish(&mut self, answered: Answered, now: Timestamp) {
        // Before the lease counts as renewed: it may have lapsed meanwhile.
        self.tend(now);
        let (writes, reply) = self.link.receive(answered, self.now);
        // A start that was refused leaves room, and no write that would bring on an exchange.
        let room = reply.verdicts.contains(&Verdict::Fenced).then_some(now);
        self.look_at = (reply.next.into_iter().chain(room)).fold(self.look_at, Timestamp::min);
        self.has_worked |= !(reply.verdicts.is_empty() && reply.claimed.is_empty());
        let may_start = !self.is_draining && Some(self.now.steady) < self.link.safe_until;
        (self.claims).follow(writes, &reply.verdicts, may_start, self.now);
        for stored in &reply.claimed {
            (self.claims).open(stored, self.link.fence.sequence, !self.is_draining, now);
        }
    }

    fn quiet(&self) -> Option<Range<Timestamp>> {
        let is_idle = self.claims.runs.is_empty() && !self.claims.has_writes();
        let is_over = self.is_draining && is_idle && !self.link.is_busy;
        (!is_over).then(|| self.now.wall..self.waking())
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
            Some(ended) = self.claims.runs.next() => self.claims.end(ended, self.settings.clock.now()),
            Ok(()) = changes => self.look_at = Timestamp::MIN,
            () = async { tokio::time::sleep(STUCK).await }, if !self.settling.is_empty() => self.claims.runs.stop_waiting(),
        }
    }
}
