//! Setting a scheduler up.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use timewindow::duration::DAY;
use timewindow_clock::Clock;
use timewindow_store::schedules::{Fence, ScheduleStore};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::error::Error;
use super::handler::Handler;
use super::replica::Replica;
use super::scheduler::{Scheduler, check_name};
use super::settings::{Command, Settings, Term};
use super::test_clock::TestClock;
use crate::scheduler::drive;
use crate::{Event, Stop};

/// A [`Scheduler`] that is yet to [start](Self::start).
#[must_use]
pub struct Builder {
    settings: Settings,
    handlers: Vec<Handler>,
    inbox: mpsc::UnboundedReceiver<Command>,
    clock: Option<TestClock>,
}

impl Scheduler {
    /// Begins to set up a scheduler. All that share `store` are replicas of one service.
    pub fn builder(store: impl ScheduleStore) -> Builder {
        let (commands, inbox) = mpsc::unbounded_channel();
        let settings = Settings {
            store: Box::new(store),
            clock: Clock::system(),
            origin: Some(Instant::now()),
            term: Term(Duration::from_secs(10)),
            history: DAY * 30,
            observers: Vec::new(),
            commands,
            fault: watch::Sender::default(),
        };
        Builder {
            settings,
            handlers: Vec::new(),
            inbox,
            clock: None,
        }
    }
}

impl Builder {
    /// Adds a handler. The scheduler leaves alone the schedules of any handler that it lacks.
    pub fn handler(mut self, handler: Handler) -> Self {
        self.handlers.push(handler);
        self
    }

    /// Within how long another replica takes over the runs of this one if it dies: from a second
    /// to a day, and 10 s by default. If it cannot reach the store for most of that, it cancels them.
    pub fn term(mut self, term: Duration) -> Self {
        self.settings.term = Term(term);
        self
    }

    /// How long history is kept, if the store has room; 30 days by default.
    pub fn history(mut self, age: Duration) -> Self {
        self.settings.history = age;
        self
    }

    /// Calls `observer` with each start and each row of history, once this replica knows it to be
    /// stored. It is called in the scheduler's loop, so it must not block.
    pub fn observer(mut self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.settings.observers.push(Box::new(observer));
        self
    }

    /// Runs on a test's clock, in place of the system's.
    pub fn clock(mut self, clock: &TestClock) -> Self {
        (self.settings.clock, self.settings.origin) = (clock.clock(), None);
        self.clock = Some(clock.clone());
        self
    }

    /// Stores the handlers' own [schedules](Handler::schedule), and starts the loop as a task.
    ///
    /// # Errors
    /// When a setting is not usable, or the store fails.
    pub async fn start(self) -> Result<Scheduler, Error> {
        self.check()?;
        let (commands, clock) = (self.settings.commands.clone(), self.settings.clock.clone());
        let settings = Arc::new(self.settings);
        let mut replica = Replica::new(Arc::clone(&settings), &self.handlers, self.inbox);
        let scheduler = Scheduler {
            settings,
            handlers: self.handlers.into(),
            task: Arc::default(),
        };
        for Handler { name, schedule, .. } in &*scheduler.handlers {
            if let Some(schedule) = schedule {
                scheduler.set(name, name, schedule, &()).await?;
            }
        }
        let work = async move { drive(&mut replica, &clock, &Stop::default()).await };
        scheduler.task.lock().await.0.spawn(work);
        self.clock.inspect(|clock| clock.drive(commands));
        Ok(scheduler)
    }

    fn check(&self) -> Result<(), Error> {
        if !(Duration::from_secs(1)..=DAY).contains(&self.settings.term.0) {
            let limits = "the term must be from a second to a day";
            return Err(Error::Invalid(limits.into()));
        }
        let has_tickets = self.settings.store.ticket("", Fence::default()).is_some();
        let mut names = HashSet::new();
        for handler in &self.handlers {
            let name = check_name(&handler.name)?;
            let fault = if !names.insert(&handler.name) {
                "was added twice"
            } else if handler.concurrency == 0 || handler.attempts == Some(0) {
                "needs a concurrency and attempts of at least 1"
            } else if handler.schedule.is_some() && handler.misfit("null").is_some() {
                "takes a payload, so its schedules must come from `Scheduler::set`"
            } else if handler.exactly_once && !has_tickets {
                "is `exactly_once`, which needs the PostgreSQL store"
            } else {
                continue;
            };
            return Err(Error::Invalid(format!("the handler `{name}` {fault}")));
        }
        Ok(())
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Builder").field("handlers", &self.handlers)).finish_non_exhaustive()
    }
}
