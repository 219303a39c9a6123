//! Staying up: each job is judged at its next firing, when its backoff ends, and when an operator
//! asks for something. What it still owes is tried again once a period.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_store::Error;
use tokio::time::{Instant, sleep_until};

use super::order::Order;
use super::recurring::take_turn;
use super::request::drop_request;
use super::{Again, Agenda, Recurring, Turn, Work, drive};
use crate::{Job, Plan, Session, Spec, Tick};

/// The jobs of a watch, and how they are run.
#[derive(Debug)]
pub struct Watch<J> {
    /// The jobs.
    pub jobs: Vec<Arc<J>>,
    /// How long what is owed may wait before it is tried again.
    pub period: Duration,
    /// The most jobs that run at once.
    pub concurrency: usize,
}

/// The owner of a [`Watch`].
pub trait Watcher<J: Job> {
    /// Is told of each turn as it ends.
    fn ended(&mut self, turn: Turn<J>);

    /// Completes with the jobs that are to replace the present ones. Must be safe to cancel.
    fn reloaded(&mut self) -> impl Future<Output = Watch<J>> {
        std::future::pending()
    }

    /// When to stop keeping time. What is due by then still gets its turn.
    fn until(&self) -> Option<Instant> {
        None
    }
}

impl<J: Recurring> Watch<J> {
    /// Catches up from `first`, as a tick would, and then keeps time until the session stops or
    /// loses its lease, or the owner's time is up. A job never overlaps itself, also across a reload.
    ///
    /// # Errors
    /// When a control in the store is damaged.
    pub async fn run(
        self,
        session: &Session,
        first: &Tick,
        owner: &mut impl Watcher<J>,
    ) -> Result<(), Error> {
        let mut watching = Watching {
            session,
            owner,
            period: self.period,
            concurrency: self.concurrency,
            jobs: HashMap::new(),
            agenda: Agenda::default(),
            planned: HashMap::new(),
            running: HashMap::new(),
            heirs: HashMap::new(),
            order: Order::default(),
            is_closing: false,
            fault: None,
        };
        watching.load(self, first);
        drive(&mut watching, session.clock(), session.stop()).await;
        watching.fault.map_or(Ok(()), Err)
    }
}

struct Watching<'a, J, O> {
    session: &'a Session,
    owner: &'a mut O,
    period: Duration,
    concurrency: usize,
    jobs: HashMap<Arc<str>, Arc<J>>,
    agenda: Agenda<Arc<str>>,
    /// Plans that were made as the jobs were loaded, and wait for their turn.
    planned: HashMap<Arc<str>, Box<Plan>>,
    running: HashMap<Arc<str>, Arc<J>>,
    /// Jobs that wait for a turn under their old name, with that name.
    heirs: HashMap<Arc<str>, Arc<str>>,
    order: Order,
    /// The time is up, so the agenda's clock stands still.
    is_closing: bool,
    fault: Option<Error>,
}

impl<J: Recurring, O: Watcher<J>> Watching<'_, J, O> {
    fn load(&mut self, watch: Watch<J>, tick: &Tick) {
        (self.period, self.concurrency) = (watch.period, watch.concurrency);
        let named = |job: &Arc<J>| (job.spec().name.as_str().into(), Arc::clone(job));
        self.jobs = watch.jobs.iter().map(named).collect();
        let specs = Vec::from_iter(watch.jobs.iter().map(|job| job.spec()));
        self.heirs = self.find_heirs(&watch.jobs);
        let plans = (self.session).plan_idle(&specs, tick, |name| self.is_busy(name));
        let mut plans = plans
            .map_err(|fault| self.fault = Some(fault))
            .unwrap_or_default();
        plans.sort_by_key(|plan| plan.record().turn());
        (self.agenda, self.planned, self.order) = Default::default();
        for (place, mut plan) in (0..).zip(plans) {
            drop_request(self.session, &mut plan);
            let name = Arc::<str>::from(plan.spec().name.as_str());
            let in_order = timestamp::add(Timestamp::MIN, Duration::from_nanos(place));
            self.agenda.set(Arc::clone(&name), Some(in_order));
            self.planned.insert(name, Box::new(plan));
        }
    }

    fn find_heirs(&self, jobs: &[Arc<J>]) -> HashMap<Arc<str>, Arc<str>> {
        let state = self.session.state();
        let is_new = |job: &J| (state.record(&job.spec().name)).is_none_or(|record| record.off);
        let gone = (self.running.iter()).filter(|(name, _)| !self.jobs.contains_key(*name));
        let heirs = gone.filter_map(|(name, old)| {
            let heir = jobs.iter().find(|job| job.replaces(old) && is_new(job))?;
            Some((heir.spec().name.as_str().into(), Arc::clone(name)))
        });
        heirs.collect()
    }

    /// Does for a job that left during its turn what the reload could not: passes its record on, or
    /// marks it as owing nothing more.
    fn see_off(&mut self, gone: &Spec, now: Timestamp) {
        if let Some((heir, _)) = self.heirs.extract_if(|_, old| **old == gone.name).next() {
            let renamed = Spec {
                name: heir.to_string(),
                formerly: Some(gone.name.clone()),
                ..gone.clone()
            };
            self.session.follow_renames(&[&Arc::new(renamed)], |_| true);
            self.agenda.set(heir, Some(Timestamp::MIN));
        }
        if self.session.state().record(&gone.name).is_some() {
            let off = Arc::new(Spec {
                enabled: false,
                ..gone.clone()
            });
            if let Err(fault) = self.session.plan_only(&off, &Tick::at(now, self.period)) {
                self.fault = Some(fault);
            }
        }
    }

    /// How long what is owed may wait. A firing that is soon too late must outlast a store's restart.
    fn retry(&self) -> Duration {
        match self.session.is_failing() {
            true => (self.period / 2).min(Duration::from_secs(5)),
            false => self.period,
        }
    }

    fn is_busy(&self, name: &str) -> bool {
        self.running.contains_key(name) || self.heirs.contains_key(name)
    }

    fn is_over(&self) -> bool {
        self.fault.is_some() || !self.session.is_held()
    }

    /// The next job that is due, and need not wait for another; and the time at which to judge it.
    fn pop(&mut self, now: Timestamp) -> Option<(Arc<str>, Timestamp)> {
        if let Some((name, since)) = self.order.pop() {
            // Those ahead of it have yet to run for any later firing.
            return Some((name, since.min(now)));
        }
        loop {
            let name = self.agenda.pop()?;
            let job = Arc::clone(self.jobs.get(&name)?);
            let ahead = Vec::from_iter(job.follows().iter().filter(|other| {
                self.jobs
                    .get_key_value(other.as_str())
                    .is_some_and(|(other, job)| {
                        self.is_busy(other)
                            || self.order.holds(other)
                            || self.agenda.is_due(other)
                            || job.spec().coming_slot(now) <= now
                    })
            }));
            if ahead.is_empty() {
                return Some((name, now));
            }
            // The controls may have changed by the end of the wait.
            self.planned.remove(&name);
            self.order.hold(&name, &ahead, now);
        }
    }
}

impl<'a, J: Recurring, O: Watcher<J>> Work for Watching<'a, J, O> {
    type Done = (Arc<str>, Result<(Turn<J>, Again), Error>);

    fn limit(&self) -> usize {
        self.concurrency
    }

    fn next(&mut self, now: Timestamp) -> Option<impl Future<Output = Self::Done> + use<'a, J, O>> {
        let session = self.session;
        if self.is_over() || session.stop().draining().is_cancelled() {
            return None;
        }
        if !self.is_closing && self.agenda.read_clock(now) {
            self.agenda.wake_all();
        }
        let (name, now) = self.pop(now)?;
        let job = Arc::clone(self.jobs.get(&name)?);
        let (planned, tick) = (self.planned.remove(&name), Tick::at(now, self.period));
        self.running.insert(Arc::clone(&name), Arc::clone(&job));
        Some(async move { (name, take_turn(session, job, planned, tick).await) })
    }

    fn finish(&mut self, (name, done): Self::Done, now: Timestamp) {
        self.running.remove(&name);
        let (turn, again) = match done {
            Ok(done) => done,
            Err(fault) => return self.fault = Some(fault),
        };
        if again.is_blocked {
            self.order.block(&name, turn.job.follows());
        }
        let waking = self.jobs.get(&name).map(|job| {
            if !Arc::ptr_eq(job, &turn.job) {
                return now;
            }
            let planned = turn.plan.waking(now, self.retry());
            // Even one with nothing ahead must be woken by a change of the controls.
            (planned.into_iter().chain(again.at)).fold(Timestamp::MAX, Timestamp::min)
        });
        if waking.is_none() {
            self.see_off(turn.job.spec(), now);
        }
        let slot = turn.job.spec().coming_slot(turn.plan.now());
        let next = waking.map_or(Timestamp::MAX, |waking| waking.min(slot));
        for blocked in self.order.pass(&name, now, next) {
            self.agenda.wake(blocked);
        }
        self.agenda.set(name, waking.filter(|_| !self.is_closing));
        self.owner.ended(turn);
    }

    fn quiet(&self) -> Option<Range<Timestamp>> {
        (!self.is_over() && !self.is_closing).then(|| self.agenda.quiet())
    }

    async fn changed(&mut self) {
        let (stays, until) = (!self.is_over() && !self.is_closing, self.owner.until());
        tokio::select! {
            biased;
            () = self.session.lost(), if stays => {}
            () = sleep_until(until.unwrap_or_else(Instant::now)), if stays && until.is_some() => {
                self.agenda.read_clock(self.session.clock().now());
                self.is_closing = true;
            }
            () = self.session.controls_changed(), if !self.is_closing => self.agenda.wake_all(),
            watch = self.owner.reloaded(), if stays => {
                let now = self.session.clock().now();
                // The old jobs were in force until this moment, so nothing is in doubt.
                let tick = Tick { previous: Some(now), ..Tick::at(now, watch.period) };
                self.load(watch, &tick);
            }
            else => std::future::pending().await,
        }
    }
}
