//! The engine against a model that knows every firing by name.
//!
//! The model finds firings by plain arithmetic on seconds, and keeps its own books from what the jobs
//! were really asked to do. It shares no code with the planner or the schedules.

mod books;
mod steps;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use timewindow_clock::ManualClock;
use timewindow_runner::scheduler::{self, Limits};
use timewindow_runner::store::Memory;
use timewindow_runner::{
    End, Ending, Job, Opened, Options, Pause, Request, Session, Spec, Started, Tick,
};

use self::books::{Books, Made};
use self::steps::{Config, Host, PERIOD, Step, config, step};
use crate::faulty::Faulty;
use crate::rig::{read, second, store};

proptest! {
    #[test]
    fn each_firing_is_in_one_row_or_owed_no_slot_exceeds_its_attempts_and_green_hides_no_loss(
        start in 0..7 * 86_400i64,
        configs in [config(), config()],
        steps in prop::collection::vec(step(), 1..40),
    ) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let mut world = World::new(1_780_000_000 + start, configs);
            for step in steps {
                world.take(step).await;
            }
        });
    }
}

struct World {
    memory: Memory,
    now: i64,
    /// Each job's name and settings.
    jobs: [(String, Config); 2],
    renames: usize,
    books: Arc<Mutex<Books>>,
}

/// A job that ends as its host's script says, and tells the books.
struct Scripted {
    spec: Arc<Spec>,
    memory: Memory,
    script: Arc<Mutex<VecDeque<(End, u64)>>>,
    books: Arc<Mutex<Books>>,
}

impl World {
    fn new(now: i64, [a, b]: [Config; 2]) -> Self {
        Self {
            memory: Memory::default(),
            now,
            jobs: [("a".to_owned(), a), ("b".to_owned(), b)],
            renames: 0,
            books: Arc::default(),
        }
    }

    async fn take(&mut self, step: Step) {
        let store = store(&self.memory);
        match step {
            Step::Tick { gap, early, hosts } => {
                self.now += gap;
                if let Some(early) = early {
                    self.now += 3600 - self.now % 3600 - early;
                }
                self.tick(&hosts, None).await;
            }
            Step::Retry(host) => self.tick(&[host], Some(Request::Retry)).await,
            Step::SetBack(by) => {
                self.now -= by;
                self.books.lock().unwrap().set_back(self.now);
            }
            Step::Edit(job, config) => {
                self.books.lock().unwrap().edit(&self.jobs[job].0, self.now);
                self.jobs[job].1 = config;
            }
            Step::Rename(job) => {
                self.books.lock().unwrap().edit(&self.jobs[job].0, self.now);
                self.renames += 1;
                self.jobs[job].0 = format!("job{}", self.renames);
            }
            Step::Pause { job, length } => {
                let name = job.map(|job| &*self.jobs[job].0);
                let pause = Pause {
                    since: second(self.now),
                    until: length.map(|length| second(self.now + length)),
                    reason: None,
                };
                read(&self.memory)
                    .await
                    .pause(&store, [name], pause)
                    .await
                    .unwrap();
                self.books.lock().unwrap().pause(name, self.now, length);
            }
            Step::Dismiss(job) => {
                let state = read(&self.memory).await;
                state
                    .dismiss(&store, &self.jobs[job].0, Default::default())
                    .await
                    .unwrap();
            }
        }
    }

    async fn tick(&mut self, hosts: &[Host], request: Option<Request>) {
        let ticks = hosts.iter().map(|host| self.tick_on(host, request.clone()));
        let ended = futures_util::future::join_all(ticks).await;
        let judged = ended.iter().flatten().map(|(now, _)| *now).max();
        self.now = self.now.max(judged.unwrap_or(0));
        let all_ended = ended.iter().all(Option::is_some);
        let green =
            all_ended && request.is_none() && ended.iter().flatten().all(|(_, green)| *green);

        let (state, store) = (read(&self.memory).await, store(&self.memory));
        let rows = books::rows(&state, &store).await;
        let clean = judged.filter(|_| all_ended && hosts.iter().all(|host| host.faults.is_empty()));
        self.books
            .lock()
            .unwrap()
            .audit(&self.jobs, &state, &rows, clean, green);
    }

    /// The time that it judged the jobs at, and whether it was green. `None` if it died, or never
    /// came to judge them.
    async fn tick_on(&self, host: &Host, request: Option<Request>) -> Option<(i64, bool)> {
        tokio::time::sleep(Duration::from_secs(host.delay)).await;
        let (store, death) = Faulty::store(&self.memory, &host.faults);
        let clock = ManualClock::new(second(self.now));
        let script = Arc::new(Mutex::new(VecDeque::from(host.endings.clone())));
        let jobs = self.jobs.each_ref().map(|(name, config)| {
            Arc::new(Scripted {
                spec: Arc::new(config.spec(name)),
                memory: self.memory.clone(),
                script: Arc::clone(&script),
                books: Arc::clone(&self.books),
            })
        });
        let options = Options {
            clock: clock.clock(),
            patience: Duration::from_mins(1),
            history: Duration::from_hours(24 * 3650),
            ..Options::default()
        };
        let process = async {
            let Ok(Opened::Ours(session)) = Session::open(&store, &options, &|_, _| Ok(None)).await
            else {
                return None;
            };
            let specs = jobs.each_ref().map(|job| job.spec());
            let tick = Tick::at(clock.now(), Duration::from_secs(PERIOD as u64));
            let mut plans = session.plan(&specs, &tick).await.unwrap();
            if let Some(request) = &request {
                plans
                    .iter_mut()
                    .for_each(|plan| plan.serve(request, Vec::new()));
            }
            let limits = Limits {
                concurrency: host.concurrency,
                budget: None,
            };
            let mut green = true;
            scheduler::tick(&session, &jobs, plans, limits, |_, turn| {
                green &= turn.is_green()
            })
            .await;
            Some((
                clock.now().as_second(),
                session.close().await.is_empty() && green,
            ))
        };
        let waits = async {
            loop {
                clock.set(clock.next_wake().await);
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = death.cancelled() => None,
            ended = process => ended,
            never = waits => never,
        }
    }
}

impl Job for Scripted {
    type Detail = ();

    fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    async fn run(&self, started: &Started) -> (Ending, ()) {
        let stored = read(&self.memory).await;
        let running = stored
            .record(&self.spec.name)
            .and_then(|record| record.running());
        assert_eq!(
            running.map(|run| run.id),
            Some(started.id),
            "it runs before its start is stored"
        );

        let (kind, seconds) = self
            .script
            .lock()
            .unwrap()
            .pop_front()
            .unwrap_or((End::Done, 0));
        self.books.lock().unwrap().made(
            &self.spec,
            Made {
                attempt: started.attempt,
                id: started.id,
                kind,
            },
        );
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        let ending = if kind == End::Done {
            Ending::done()
        } else {
            Ending::new(kind, "scripted")
        };
        (ending, ())
    }
}
