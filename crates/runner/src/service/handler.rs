//! An async function, and the policy of the schedules that name it.

use std::fmt;
use std::num::NonZero;
use std::panic::catch_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use timewindow::{Backoff, Schedule};

use super::context::{Context, Facts};
use super::error::BoxError;
use crate::{Cap, CatchUp, Spec, Timetable};

type Work = Pin<Box<dyn Future<Output = Result<(), BoxError>> + Send>>;

/// An async function under a name, and the policy of the schedules that name it.
///
/// A schedule never overlaps itself. A run fails if the function returns an error or panics.
#[derive(Clone)]
#[must_use]
pub struct Handler {
    pub(super) name: Arc<str>,
    pub(super) call: Arc<dyn Fn(Facts) -> Work + Send + Sync>,
    fits: fn(&str) -> serde_json::Result<()>,
    pub(super) schedule: Option<Schedule>,
    pub(super) concurrency: usize,
    pub(super) exactly_once: bool,
    pub(super) attempts: Option<u32>,
    catch_up: Option<CatchUp>,
    cap: Option<Duration>,
    backoff: Backoff,
    timeout: Duration,
    jitter: Duration,
}

impl Handler {
    /// `function`, under a `name` that stored schedules refer to. A stored payload that is not a `P`
    /// makes its schedule failing, and what that owes waits for a replica that can read it.
    pub fn new<P, F, E>(
        name: &str,
        function: impl Fn(Context<P>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let call = move |facts: Facts| -> Work {
            let payload = serde_json::from_str(&facts.definition.payload);
            let work = payload.map(|payload| function(Context { payload, facts }));
            Box::pin(async move { work?.await.map_err(Into::into) })
        };
        Self {
            name: name.into(),
            call: Arc::new(call),
            fits: |payload| serde_json::from_str::<P>(payload).map(drop),
            schedule: None,
            concurrency: 16,
            exactly_once: false,
            attempts: None,
            catch_up: None,
            cap: None,
            backoff: Backoff::default(),
            timeout: Duration::from_hours(1),
            jitter: Duration::ZERO,
        }
    }

    /// Sets a schedule as the scheduler starts, with the handler's name for its key and no payload.
    /// Like any other, it stays in the store until it is [removed](crate::Scheduler::remove). Each
    /// start undoes a change or a removal of it, but not a pause.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.schedule = Some(schedule);
        self
    }

    /// Promises that the function does its work in one PostgreSQL transaction, in which it also
    /// runs `SELECT timewindow.complete_run($1)` with its [ticket](Context::ticket).
    ///
    /// That transaction then decides. If it commits, the slot is `ok`, whatever happens next. If
    /// not, the run did nothing, and one that was cut off is made again without using an attempt.
    /// Since a repeat is safe, the defaults become [`CatchUp::Each`] and no limit on attempts.
    ///
    /// Make the call last: from then on, a transaction that idles for most of a term is ended.
    pub fn exactly_once(mut self) -> Self {
        self.exactly_once = true;
        self
    }

    /// What becomes of the firings that pass while no replica can run them. By default one run
    /// covers them all. For [`CatchUp::None`], a firing is late after a minute.
    pub fn catch_up(mut self, catch_up: CatchUp) -> Self {
        self.catch_up = Some(catch_up);
        self
    }

    /// Says that a firing older than this is useless. Under [`CatchUp::Each`] there is no default;
    /// otherwise it is a day, or the schedule's longest gap if that is longer.
    pub fn cap(mut self, cap: Duration) -> Self {
        self.cap = Some(cap);
        self
    }

    /// How many runs that may have done work one slot gets before it is lost. By default 3 if the
    /// schedule fires more than once a day, and otherwise 1.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = Some(attempts);
        self
    }

    /// The wait before a second attempt; 30 s by default. It doubles, up to an hour.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.backoff = Backoff::new(first);
        self
    }

    /// How long a run may take before it is [cancelled](Context::cancellation); an hour by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Delays each run by less than this, and less than its schedule's shortest gap. The delay
    /// follows from the key and the slot, so all replicas agree on it.
    pub fn jitter(mut self, most: Duration) -> Self {
        self.jitter = most;
        self
    }

    /// How many of its schedules each replica runs at once; 16 by default.
    pub fn concurrency(mut self, most: usize) -> Self {
        self.concurrency = most;
        self
    }

    /// Why it cannot take `payload`. A panic in the payload's own code must not end the loop.
    pub(super) fn misfit(&self, payload: &str) -> Option<String> {
        let (fits, name) = (self.fits, &self.name);
        let cause = match catch_unwind(|| fits(payload)) {
            Ok(fit) => fit.err()?.to_string(),
            Err(_) => "reading it panicked".to_owned(),
        };
        Some(format!("the payload does not fit `{name}`: {cause}"))
    }

    /// The policy for `schedule`. Only its jitter depends on the `key`.
    pub(super) fn spec(&self, key: &str, schedule: Schedule) -> Spec {
        let timetable = Timetable::new(vec![schedule], Vec::new());
        let spec = Spec::new(key, timetable, self.timeout);
        let catch_up = self.catch_up.or(self.exactly_once.then_some(CatchUp::Each));
        let attempts = self.attempts.or(self.exactly_once.then_some(u32::MAX));
        Spec {
            catch_up: catch_up.unwrap_or_default(),
            cap: match (self.cap, catch_up) {
                (Some(cap), _) => Cap::UselessAfter(cap),
                (None, Some(CatchUp::Each)) => Cap::Limit(Duration::MAX),
                (None, _) => Cap::Derived,
            },
            attempts: attempts.and_then(NonZero::new).unwrap_or(spec.attempts),
            backoff: self.backoff,
            jitter: spec.timetable.jitter(self.jitter),
            works_by_window: true,
            ..spec
        }
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handler").field(&self.name).finish()
    }
}
