//! Ticks that run different jobs of one config, side by side.
//!
//! Such a tick sits in a *seat*: a lease of its own, and a list of jobs that nobody else touches while
//! that lease is held. It takes the config's lease only for a moment, whenever it writes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use timewindow_runner::store::{Acquired, Error, Holder, Lease, Life, Store};
use timewindow_runner::{Obstacle, Opened, Options, Session};
use tokio::time::sleep;

use super::{Entry, Errors, Reporter};
use crate::Jobs;

/// The note that lists each seat's jobs. No job's name starts with a space.
const SEATS: &str = " seats";

/// The seat of a watch that waits for the others to be left. It has no jobs.
const QUEUE: u32 = 0;

/// Longer than a dead holder's lease lasts.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// The ticks that sit in seats, by the number of the seat.
#[derive(Debug, Default)]
pub struct Neighbours(BTreeMap<u32, (Holder, Vec<String>)>);

/// The right to run some of a config's jobs.
pub struct Seat<'a> {
    jobs: &'a Jobs<'a>,
    reporter: &'a Reporter<'a>,
    lease: Lease,
    store: Store,
    options: Options,
    faults: RefCell<Vec<Error>>,
}

impl Jobs<'_> {
    /// [Enters](Self::enter), and finds the ticks beside it. One that has any of its jobs is given
    /// time to show that it lives. Meanwhile the lease is given back, since the others write under it.
    pub async fn enter_beside(
        &self,
        options: &Options,
        insists: Option<&str>,
        errors: &mut Errors,
    ) -> (Entry, Result<Neighbours, Error>) {
        let (began, mut alive) = (Instant::now(), HashSet::new());
        let left = || options.patience.saturating_sub(began.elapsed());
        loop {
            let options = Options {
                patience: left(),
                ..options.clone()
            };
            let session = match self.enter(&options, insists, errors).await {
                Entry::Working(session) => session,
                entry => return (entry, Ok(Neighbours::default())),
            };
            let mut found = self.neighbours(&session).await;
            let mut silent = Vec::new();
            for (&seat, (holder, jobs)) in found.iter_mut().flat_map(|found| &mut found.0) {
                let matters =
                    seat == QUEUE || jobs.iter().any(|job| !self.left_out.contains(&**job));
                match holder.life {
                    Life::Silent if alive.contains(&holder.description) => {
                        holder.life = Life::Alive
                    }
                    Life::Silent if matters => silent.push(seat),
                    _ => {}
                }
            }
            if silent.is_empty() || left().is_zero() {
                return (Entry::Working(session), found);
            }
            errors.close(&session).await;
            for seat in silent {
                let look = self.holder_of(seat, left());
                // A store that has failed fails the next round too.
                if let Some(Ok(Some(holder))) =
                    options.stop.draining().run_until_cancelled(look).await
                    && holder.life == Life::Alive
                {
                    alive.insert(holder.description);
                }
            }
        }
    }

    /// Finds who sits in the seats, and frees those of ticks that have ended.
    async fn neighbours(&self, session: &Session) -> Result<Neighbours, Error> {
        let (listed, mut found) = (listed(session)?, Neighbours::default());
        let count = listed.len();
        for (number, jobs) in listed {
            let holder = self.holder_of(number, Duration::ZERO).await?;
            found
                .0
                .extend(holder.map(|holder| (number, (holder, jobs))));
        }
        if found.0.len() != count {
            session.save_note(SEATS, &found.list());
        }
        Ok(found)
    }

    async fn holder_of(&self, seat: u32, patience: Duration) -> Result<Option<Holder>, Error> {
        match self.bid(seat, None, patience).await? {
            Acquired::Won(lease) => lease.release().await.map(|()| None),
            Acquired::Held(holder) => Ok(Some(holder)),
        }
    }

    /// Asks for the lease, for one who may touch any job. A tick in a seat counts as a holder; the
    /// lease is then given back after `otherwise`.
    pub(crate) async fn open_alone(
        &self,
        store: &Store,
        options: &Options,
        otherwise: impl AsyncFnOnce(&Session),
    ) -> Result<Opened, Error> {
        match Session::open(store, options, &self.migrate).await? {
            Opened::Ours(session) => self.keep_if_alone(session, otherwise).await,
            theirs => Ok(theirs),
        }
    }

    pub(super) async fn keep_if_alone(
        &self,
        session: Box<Session>,
        otherwise: impl AsyncFnOnce(&Session),
    ) -> Result<Opened, Error> {
        let found = self.neighbours(&session).await;
        let Some(theirs) = found.map(|found| found.worst().cloned()).transpose() else {
            return Ok(Opened::Ours(session));
        };
        otherwise(&session).await;
        session.close().await;
        theirs.map(Opened::Theirs)
    }

    /// Has new ticks leave their work to a watch, unless another watch has done so. They do that for
    /// one period, since nobody does the work meanwhile.
    pub(super) async fn queue(&self, session: &Session) -> Result<Option<Lease>, Error> {
        let mut list = listed(session)?;
        let Acquired::Won(lease) = self.bid(QUEUE, Some(self.period), Duration::ZERO).await? else {
            return Ok(None);
        };
        list.insert(QUEUE, Vec::new());
        session.save_note(SEATS, &list);
        Ok(Some(lease))
    }

    async fn bid(
        &self,
        seat: u32,
        worst_case: Option<Duration>,
        patience: Duration,
    ) -> Result<Acquired, Error> {
        let store = self.annex(&format!("seat{seat}"))?;
        let bid = || store.acquire(Timestamp::now(), worst_case, patience);
        match bid().await {
            // It is new, and a seat has no records to lose.
            Err(Error::Evicted(_)) => bid().await,
            answer => answer,
        }
    }
}

fn listed(session: &Session) -> Result<BTreeMap<u32, Vec<String>>, Error> {
    Ok(session.state().note(SEATS)?.unwrap_or_default())
}

impl Neighbours {
    /// The watch that will have every job once the seats are left, if they can be expected to be.
    pub fn waiting_watch(&self) -> Option<&Holder> {
        let (watch, _) = self.0.get(&QUEUE)?;
        let mut all = self.0.values();
        all.all(|(holder, _)| holder.life != Life::Overdue)
            .then_some(watch)
    }

    /// Who has each job that is taken.
    pub fn by_job(&self) -> BTreeMap<&str, &Holder> {
        let seats = self.0.values();
        (seats.flat_map(|(holder, jobs)| jobs.iter().map(move |job| (&**job, holder)))).collect()
    }

    /// One of the ticks; one that is overdue, if any is.
    fn worst(&self) -> Option<&Holder> {
        let ticks = self.0.range(QUEUE + 1..).map(|(_, (holder, _))| holder);
        ticks.max_by_key(|holder| holder.life == Life::Overdue)
    }

    fn list(&self) -> BTreeMap<u32, &[String]> {
        let seats = self.0.iter();
        seats
            .map(|(&number, (_, jobs))| (number, &jobs[..]))
            .collect()
    }
}

impl<'a> Seat<'a> {
    /// Takes a free seat for the jobs in `names`, and closes `session`.
    ///
    /// # Errors
    /// When the store fails. The session is then left open.
    pub async fn take(
        reporter: &'a Reporter<'a>,
        session: &Session,
        neighbours: &Neighbours,
        names: &[String],
        options: &Options,
    ) -> Result<Self, Error> {
        let (jobs, mut list, mut number) = (reporter.jobs, neighbours.list(), QUEUE + 1);
        let lease = loop {
            // One that died before it was listed keeps its seat until the lease runs out.
            if !list.contains_key(&number)
                && let Acquired::Won(lease) =
                    jobs.bid(number, options.worst_case, Duration::ZERO).await?
            {
                break lease;
            }
            number += 1;
        };
        let store = jobs.connect().await?;
        list.insert(number, names);
        session.save_note(SEATS, &list);
        session.flush().await?;
        Ok(Self {
            jobs,
            reporter,
            lease,
            store,
            options: Options {
                visits: true,
                lookups: Vec::new(),
                ..options.clone()
            },
            faults: session.close().await.into(),
        })
    }

    /// Has `work` done under the config's lease. If the store fails, its session records nothing.
    pub async fn visit<T>(&self, work: impl AsyncFnOnce(&Session) -> T) -> T {
        let session = self.open().await;
        let done = work(&session).await;
        let faults = session.close().await;
        self.faults.borrow_mut().extend(faults);
        done
    }

    /// Whether a run may start.
    ///
    /// # Errors
    /// With what stands in its way.
    pub fn admits(&self) -> Result<(), Obstacle> {
        match self.faults.borrow().first() {
            _ if !self.lease.is_held() => Err(Obstacle::LeaseLost),
            Some(fault) if !self.options.runs_unrecorded => Err(Obstacle::Store(fault.clone())),
            _ => Ok(()),
        }
    }

    /// Gives the seat up for the config's lease. Also returns all that the store has failed at.
    pub async fn leave(self) -> (Session, Vec<Error>) {
        let (session, released) = (self.open().await, self.lease.release().await);
        let mut faults = self.faults.into_inner();
        faults.extend(released.err());
        (session, faults)
    }

    async fn open(&self) -> Session {
        let (began, most) = (Instant::now(), self.reporter.left().min(LONGEST_WAIT));
        let fault = loop {
            let options = Options {
                patience: most.saturating_sub(began.elapsed()),
                ..self.options.clone()
            };
            match Session::open(&self.store, &options, &self.jobs.migrate).await {
                // Its jobs may be another's by now.
                Ok(Opened::Ours(session)) if !self.lease.is_held() => {
                    session.close().await;
                    break Error::Failed("this tick's seat was lost".into());
                }
                Ok(Opened::Ours(mut session)) => {
                    self.reporter.follow(&mut session);
                    return *session;
                }
                // Whoever has the lease will find this seat taken, and give it back.
                Ok(Opened::Theirs(_)) if began.elapsed() < most => {
                    sleep(self.store.bid_pause() / 100).await
                }
                Ok(Opened::Theirs(Holder { description, .. })) => {
                    break Error::Failed(format!("its lease was not given back by {description}"));
                }
                Err(error) => break error,
            }
        };
        self.faults.borrow_mut().push(fault);
        Session::unrecorded(&self.options)
    }
}
