//! Getting a request done: under the lease if that is free, and by its holder if not.
//!
//! Nobody can tell a watch from a tick, and there is no need to. The request is left for the holder
//! while this goes on bidding: a watch serves it, and a tick ends, as does a watch that dies.
//! The lease is only borrowed: between two runs, this gives way to whoever has come for the due work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use timewindow::duration;
use timewindow_output::console::{self, Tone};
use timewindow_output::text::counted;
use timewindow_runner::store::{Holder, Life, Store};
use timewindow_runner::{
    Job, Opened, Options, Request, Session, Spec, State, Stop, Tick, Verdict, scheduler,
};
use tokio::time::sleep;

use crate::jobs::describe_pause;
use crate::run::{LOOK_EVERY, RECORDED_WITHIN};
use crate::{Failure, Jobs};

/// One who waits for the lease bids at least once a second.
const GIVE_WAY_FOR: Duration = Duration::from_secs(2);

/// How often progress is logged, where no terminal shows it.
const LOG_EVERY: Duration = Duration::from_secs(5);

/// The lease, kept from one job's request to the next, since taking it reads every job's record.
pub(super) struct Loan {
    store: Store,
    session: Box<Session>,
    wanted_before: Option<Timestamp>,
}

impl Loan {
    pub(super) async fn give_back(loan: Option<Self>) -> Result<(), Failure> {
        let Some(loan) = loan else { return Ok(()) };
        Ok(loan.session.close().await.into_iter().try_for_each(Err)?)
    }

    /// Whether anyone has come for the due work since it was taken.
    fn is_wanted(&self) -> bool {
        self.session.state().wanted_at() != self.wanted_before
    }
}

/// One request for one job, on its way.
pub(super) struct Work<'a> {
    jobs: &'a Jobs<'a>,
    spec: &'a Arc<Spec>,
    request: &'a Request,
    stop: &'a Stop,
    planned: u64,
    /// How long all of the command's requests may take.
    worst_case: Duration,
    /// What the state calls the request, while it is being made.
    asked: Option<Timestamp>,
    /// The runs that have succeeded under that name, and under earlier ones.
    runs: u64,
    earlier_runs: u64,
    logged: Instant,
}

impl<'a> Work<'a> {
    pub(super) fn new(
        jobs: &'a Jobs<'a>,
        spec: &'a Arc<Spec>,
        request: &'a Request,
        planned: u64,
        worst_case: Duration,
        stop: &'a Stop,
    ) -> Self {
        Self {
            jobs,
            spec,
            request,
            stop,
            planned,
            worst_case,
            asked: None,
            runs: 0,
            earlier_runs: 0,
            logged: Instant::now(),
        }
    }

    /// How many runs have succeeded.
    pub(super) fn done(&self) -> u64 {
        self.earlier_runs + self.runs
    }

    /// Returns `Ok` only if all the work was done. `state` is what it was planned on. The lease may
    /// be left in `kept`, for the caller to give back.
    pub(super) async fn carry_out<J: Job>(
        &mut self,
        state: &State,
        kept: &mut Option<Loan>,
        make: impl Fn(&str, &State) -> Result<Arc<J>, Failure>,
        mut follow: impl FnMut(&mut Session),
    ) -> Result<(), Failure> {
        self.check(state)?;
        if self.planned == 0 {
            return Ok(());
        }
        loop {
            let stopped = self.stop.draining();
            if stopped.is_cancelled() {
                Loan::give_back(kept.take()).await?;
            } else if kept.as_ref().is_some_and(Loan::is_wanted) {
                Loan::give_back(kept.take()).await?;
                tracing::info!("giving way to the due work");
                stopped.run_until_cancelled(sleep(GIVE_WAY_FOR)).await;
            }
            if kept.is_none() {
                *kept = self.borrow().await?;
                kept.iter_mut().for_each(|loan| follow(&mut loan.session));
            }
            let Some(loan) = kept else {
                return Ok(());
            };
            let worked = self.work(loan, &make).await;
            let is_sound = loan.session.flush().await.is_ok() && loan.session.is_held();
            // The closing write is one more try.
            let stored = Loan::give_back(kept.take_if(|_| !is_sound)).await;
            let is_done = worked?;
            stored?;
            if is_done {
                return Ok(());
            }
        }
    }

    /// `None` if the lease's holder has done the work.
    async fn borrow(&mut self) -> Result<Option<Loan>, Failure> {
        let store = self.jobs.connect().await?;
        let waited = self.wait(&store).await;
        if self.asked.is_some() && !matches!(waited, Ok(Some(_))) {
            let _ = Request::withdraw(&store, &self.spec.name).await;
        }
        Ok(waited?.map(|session| {
            let wanted_before = session.state().wanted_at();
            Loan {
                store,
                session,
                wanted_before,
            }
        }))
    }

    /// Waits for the lease. `None` if its holder has done the work.
    async fn wait(&mut self, store: &Store) -> Result<Option<Box<Session>>, Failure> {
        let (jobs, job, began) = (self.jobs, &self.spec.name, Instant::now());
        let options = Options {
            worst_case: Some(self.worst_case.min(duration::MAX)),
            borrows: true,
            runs_unrecorded: false,
            ..jobs.options(self.stop)
        };
        let mut known = None;
        while !self.stop.draining().is_cancelled() {
            let Holder { description, life } =
                match jobs.open_alone(store, &options, async |_| {}).await? {
                    Opened::Ours(session) => return Ok(Some(session)),
                    Opened::Theirs(holder) => holder,
                };
            let state = State::read(store, &[], &jobs.migrate).await?;
            let held = format!("the lease is held by {description}");
            if self.follow(&state)? {
                return match self.done() < self.planned && !state.has_timetable_of(self.spec) {
                    true => Err(Failure::Failed(
                        held + ", whose config has another schedule; reload it",
                    )),
                    false => Ok(None),
                };
            }
            self.check(&state)?;
            if life == Life::Overdue {
                return Err(Failure::Failed(
                    held + ", which is past its worst case; end that process",
                ));
            } else if state.lacks(job) && RECORDED_WITHIN < began.elapsed() {
                return Err(Failure::Failed(
                    held + ", whose config lacks this job; reload it",
                ));
            } else if known.replace(description.clone()) != Some(description) {
                tracing::info!("{held}; waiting for it to do this, or to end");
            }
            self.ask(store, &state).await?;
            // A short run is soon over, and many may be waiting behind it.
            sleep(began.elapsed().clamp(LOOK_EVERY / 25, LOOK_EVERY)).await;
        }
        Err(unfinished("stopped by a signal"))
    }

    /// Leaves the request for the holder, unless another is in the way. One just like it, whose
    /// maker may have been killed, stands for it.
    async fn ask(&mut self, store: &Store, state: &State) -> Result<(), Failure> {
        let (job, now) = (&self.spec.name, Timestamp::now());
        let controls = state.controls(job)?;
        let is_open = |asked| {
            state
                .served(job, asked)
                .is_none_or(|served| served.verdict.is_none())
        };
        match controls.request(now).filter(|&(asked, _)| is_open(asked)) {
            Some((asked, other)) => self.rename(other.is_like(self.request).then_some(asked)),
            None => {
                self.rename(Some(now));
                self.request.send(store, job, now).await?;
            }
        }
        Ok(())
    }

    /// Says whether it is done. If not, another wants the lease.
    async fn work<J: Job>(
        &mut self,
        loan: &Loan,
        make: impl Fn(&str, &State) -> Result<Arc<J>, Failure>,
    ) -> Result<bool, Failure> {
        let session = &loan.session;
        // Whoever has the lease clears any request: a later watch would make its runs again.
        Request::withdraw(&loan.store, &self.spec.name).await?;
        // A watch may have finished it just before it left.
        if self.follow(&session.state())? {
            return Ok(true);
        }
        let (job, now) = (make(&self.spec.name, &session.state())?, Timestamp::now());
        let may_go_on = || !loan.is_wanted();
        let plan = session.plan_only(self.spec, &Tick::at(now, self.jobs.period))?;
        self.rename(Some(now));
        let serving = scheduler::serve(session, job, plan, (now, self.request), may_go_on);
        let mut serving = std::pin::pin!(serving);
        while tokio::time::timeout(LOOK_EVERY, &mut serving)
            .await
            .is_err()
        {
            self.follow(&session.state())?;
        }
        let is_done = self.follow(&session.state())?;
        match is_done {
            false if !session.is_held() => Err(unfinished("the lease was lost")),
            false if may_go_on() => Err(unfinished("stopped by a signal")),
            _ => Ok(is_done),
        }
    }

    /// Shows how far the request has come, and says whether it is done.
    fn follow(&mut self, state: &State) -> Result<bool, Failure> {
        let job = &self.spec.name;
        let Some(served) = self.asked.and_then(|asked| state.served(job, asked)) else {
            return Ok(false);
        };
        let has_advanced = std::mem::replace(&mut self.runs, served.runs) != served.runs;
        match &served.verdict {
            Some(Verdict::Done) => return Ok(true),
            Some(Verdict::Failed(why)) => {
                self.check(state)?;
                let parts = [why.clone()]
                    .into_iter()
                    .chain(self.jobs.remedy_for_failure(job));
                return Err(Failure::Failed(Vec::from_iter(parts).join("; ")));
            }
            Some(Verdict::Dropped) => return Ok(false),
            None => {}
        }
        let progress = format!("{job}: {} of {}", self.done(), counted(self.planned, "run"));
        if console::shows_progress() {
            console::progress(Tone::Active.line(progress));
        } else if has_advanced && LOG_EVERY < self.logged.elapsed() {
            self.logged = Instant::now();
            tracing::info!("{progress}");
        }
        Ok(false)
    }

    fn rename(&mut self, asked: Option<Timestamp>) {
        if std::mem::replace(&mut self.asked, asked) != asked {
            self.earlier_runs += std::mem::take(&mut self.runs);
        }
    }

    /// Refuses a job that may not run.
    fn check(&self, state: &State) -> Result<(), Failure> {
        let job = &self.spec.name;
        match state.controls(job)?.pause(Timestamp::now()) {
            _ if !self.spec.enabled => Err(Failure::failed("the config has switched it off")),
            Some(pause) => {
                let (pause, remedy) =
                    (describe_pause(pause), self.jobs.remedy_for_pause(Some(job)));
                Err(Failure::failed(format_args!("it is {pause}; {remedy}")))
            }
            None => Ok(()),
        }
    }
}

fn unfinished(why: &str) -> Failure {
    Failure::failed(format_args!("{why}; the same command goes on from here"))
}
