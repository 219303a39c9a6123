//! Jobs that say what they were asked to do, and a store and a clock to run them on.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use timewindow_clock::ManualClock;
use timewindow_runner::scheduler::{self, Limits, Turn};
use timewindow_runner::store::{Memory, Query, Scope, Store};
use timewindow_runner::{
    End, Ending, FORMAT, Job, JobView, Opened, Options, Outcome, Pause, Session, Spec, Started,
    State, Tick, Timetable,
};
use tokio::sync::Semaphore;

pub(crate) const PERIOD: Duration = Duration::from_mins(5);
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// `10:05` is on Friday 5 June 2026; `07T10:05` is on another day of that month.
pub(crate) fn at(time: &str) -> Timestamp {
    let day = if time.contains('T') { "" } else { "05T" };
    format!("2026-06-{day}{time}Z").parse().unwrap()
}

pub(crate) fn scope() -> Scope {
    Scope::new("test", "jobs", FORMAT)
}

pub(crate) fn store(memory: &Memory) -> Store {
    Store::with(memory.backend(scope()), TIMEOUT)
}

pub(crate) async fn read(memory: &Memory) -> State {
    State::read(&store(memory), &[], &|_, _| Ok(None))
        .await
        .unwrap()
}

#[derive(Debug)]
pub(crate) struct Probe {
    spec: Arc<Spec>,
    /// How its next runs end. After those they succeed.
    script: Mutex<VecDeque<End>>,
    slots: Mutex<Vec<Timestamp>>,
    /// Each run takes a permit before it ends.
    pub(crate) gate: Semaphore,
    pub(crate) follows: Vec<String>,
}

impl Probe {
    pub(crate) fn new(name: &str, schedule: &str) -> Arc<Self> {
        Self::with(name, schedule, |_| {})
    }

    pub(crate) fn with(name: &str, schedule: &str, edit: impl FnOnce(&mut Spec)) -> Arc<Self> {
        let timetable = Timetable::new(vec![schedule.parse().unwrap()], Vec::new());
        let mut spec = Spec::new(name, timetable, Duration::from_mins(1));
        edit(&mut spec);
        Arc::new(Self {
            spec: Arc::new(spec),
            script: Mutex::default(),
            slots: Mutex::default(),
            gate: Semaphore::new(1000),
            follows: Vec::new(),
        })
    }

    pub(crate) fn after(mut self: Arc<Self>, others: &[&str]) -> Arc<Self> {
        Arc::get_mut(&mut self).unwrap().follows = others.iter().map(|&name| name.into()).collect();
        self
    }

    pub(crate) fn will(&self, endings: &[End]) {
        self.script.lock().unwrap().extend(endings);
    }

    /// Makes its runs hang until the gate gets a permit.
    pub(crate) fn hang(&self) {
        self.gate.forget_permits(usize::MAX);
    }

    /// The slots that it was run for since this was last asked.
    pub(crate) fn slots(&self) -> Vec<Timestamp> {
        std::mem::take(&mut self.slots.lock().unwrap())
    }
}

impl Job for Probe {
    type Detail = ();

    fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    async fn run(&self, started: &Started) -> (Ending, ()) {
        self.slots.lock().unwrap().push(started.attempt.slot());
        self.gate.acquire().await.unwrap().forget();
        let kind = self.script.lock().unwrap().pop_front();
        let ending = kind.map_or_else(Ending::done, |kind| Ending::new(kind, "scripted"));
        (
            Ending {
                output: Some(format!("run {}", started.id)),
                ..ending
            },
            (),
        )
    }
}

pub(crate) struct Rig {
    pub(crate) memory: Memory,
    pub(crate) clock: ManualClock,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self {
            memory: Memory::default(),
            clock: ManualClock::new(at("00:00")),
        }
    }

    pub(crate) fn options(&self) -> Options {
        Options {
            clock: self.clock.clock(),
            patience: Duration::from_mins(1),
            ..Options::default()
        }
    }

    pub(crate) async fn open_on(&self, store: &Store, time: &str) -> Session {
        self.clock.set(at(time));
        match Session::open(store, &self.options(), &|_, _| Ok(None))
            .await
            .unwrap()
        {
            Opened::Ours(session) => *session,
            Opened::Theirs(holder) => panic!("{holder:?}"),
        }
    }

    pub(crate) async fn open(&self, time: &str) -> Session {
        self.open_on(&store(&self.memory), time).await
    }

    /// Each job's turn, in the order in which they ended.
    pub(crate) async fn tick_in(
        &self,
        session: &Session,
        jobs: &[&Arc<Probe>],
    ) -> Vec<Turn<Probe>> {
        let specs = Vec::from_iter(jobs.iter().map(|job| job.spec()));
        let plans = session
            .plan(&specs, &Tick::at(self.clock.now(), PERIOD))
            .await
            .unwrap();
        let jobs = Vec::from_iter(jobs.iter().copied().cloned());
        let limits = Limits {
            concurrency: 1,
            budget: None,
        };
        let mut turns = Vec::new();
        scheduler::tick(session, &jobs, plans, limits, |_, turn| turns.push(turn)).await;
        turns
    }

    /// Whether it is green.
    pub(crate) async fn tick(&self, time: &str, jobs: &[&Arc<Probe>]) -> bool {
        let session = self.open(time).await;
        let turns = self.tick_in(&session, jobs).await;
        assert_eq!(session.close().await, []);
        turns.iter().all(Turn::is_green)
    }

    pub(crate) async fn pause(&self, job: Option<&str>, since: &str, until: Option<&str>) {
        let pause = Pause {
            since: at(since),
            until: until.map(at),
            reason: None,
        };
        let state = read(&self.memory).await;
        state
            .pause(&store(&self.memory), [job], pause)
            .await
            .unwrap();
    }

    pub(crate) async fn dismiss(&self, job: &str) {
        let (state, now) = (read(&self.memory).await, self.clock.now());
        state.dismiss(&store(&self.memory), job, now).await.unwrap();
    }

    pub(crate) async fn view(&self, time: &str, job: &Probe) -> JobView {
        let tick = Tick::at(at(time), PERIOD);
        read(&self.memory)
            .await
            .view(job.spec(), &tick, PERIOD)
            .unwrap()
    }

    /// A job's rows, oldest first, with how many firings each counts.
    pub(crate) async fn history(&self, job: &str) -> Vec<(Outcome, u64)> {
        let query = Query {
            jobs: vec![job.to_owned()],
            limit: 1000,
            ..Query::default()
        };
        let rows = read(&self.memory)
            .await
            .history(&store(&self.memory), &query)
            .await
            .unwrap();
        rows.iter()
            .rev()
            .map(|(_, run)| (run.outcome, run.firings))
            .collect()
    }
}
