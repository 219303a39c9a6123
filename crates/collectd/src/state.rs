//! What the config's `state` holds: operators' pauses, and on a server the replicas' claims.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use timewindow_cli::{Common, Failure, Jobs};
use timewindow_output::secrets;
use timewindow_runner::store::{Error, Location, Scope, Store};
use timewindow_runner::{Claims, Controls, FORMAT};
use tokio::sync::Notify;

use crate::TOOL;

/// The way to the state. It connects on first use, and creates no file.
pub(crate) struct State {
    pub claims: Option<Claims>,
    place: Arc<Place>,
}

struct Place {
    server: Option<Store>,
    location: Location,
    scope: Scope,
    timeout: Duration,
    known: Mutex<Known>,
    /// It wakes in the order of asking, so sources keep their order.
    reading_ended: Notify,
}

/// What the readings so far have found.
#[derive(Default)]
struct Known {
    pauses: Pauses,
    read_at: Option<Instant>,
    is_failing: bool,
    is_reading: bool,
}

/// Every source's pauses, as one reading found them.
#[derive(Clone, Default)]
pub(crate) struct Pauses {
    read: Option<Arc<timewindow_runner::State>>,
    /// Why no reading has succeeded yet. Until one does, paused sources are collected.
    pub unknown: Option<String>,
}

/// The config as the shared commands know it. Whoever needs its sources or its state adds them.
pub(crate) fn jobs(common: &Common) -> Jobs<'_> {
    Jobs::new(TOOL, "source", common)
}

impl State {
    pub(crate) fn new(common: &Common, timeout: Duration) -> Result<Self, Failure> {
        let location = common.state.locate()?;
        let scope = Scope::new(TOOL, &common.name, FORMAT);
        let connect = || Store::lazy(&location, scope.clone(), timeout);
        let server = location.is_shared().then(connect).transpose()?;
        Ok(Self {
            claims: server.clone().map(|store| Claims::new(store, timeout)),
            place: Arc::new(Place {
                server,
                location,
                scope,
                timeout,
                known: Mutex::default(),
                reading_ended: Notify::new(),
            }),
        })
    }

    /// The store that replicas share, if there is one.
    pub(crate) fn shared(&self) -> Option<&Store> {
        self.place.server.as_ref()
    }

    /// Reads the pauses. All who ask during a reading share it, however many sources are due.
    pub(crate) async fn pauses(&self) -> Pauses {
        let ended = self.place.reading_ended.notified();
        if !std::mem::replace(&mut self.place.known().is_reading, true) {
            let place = Arc::clone(&self.place);
            tokio::spawn(async move {
                let read = place.read().await;
                place.known().take_in(read);
                place.reading_ended.notify_waiters();
            });
        }
        ended.await;
        self.known_pauses()
    }

    /// The pauses as they were at most `age` ago. It does not wait again for a store that fails.
    pub(crate) async fn pauses_within(&self, age: Duration) -> Pauses {
        let Known {
            read_at,
            is_failing,
            ..
        } = *self.place.known();
        if is_failing || read_at.is_some_and(|at| at.elapsed() <= age) {
            return self.known_pauses();
        }
        self.pauses().await
    }

    /// For a report, which a store that hangs must not hold up.
    pub(crate) async fn pauses_soon(&self) -> Pauses {
        let read = tokio::time::timeout(Duration::from_secs(1), self.pauses()).await;
        read.unwrap_or_else(|_| self.known_pauses())
    }

    pub(crate) fn known_pauses(&self) -> Pauses {
        self.place.known().pauses.clone()
    }
}

impl Known {
    /// While the store fails, the last known pauses hold.
    fn take_in(&mut self, read: Result<Pauses, Error>) {
        let was_failing = std::mem::replace(&mut self.is_failing, read.is_err());
        (self.read_at, self.is_reading) = (Some(Instant::now()), false);
        match read {
            Ok(pauses) => self.pauses = pauses,
            Err(_) if was_failing => {}
            Err(error) if self.pauses.read.is_some() => {
                tracing::warn!("pauses cannot be read, so the last known hold: {error}");
            }
            Err(error) => {
                let why = format!("pauses cannot be read, so none is heeded: {error}");
                tracing::error!("{why}");
                self.pauses.unknown = Some(secrets::redact(&why).into_owned());
            }
        }
    }
}

impl Place {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read(&self) -> Result<Pauses, Error> {
        // A file is opened anew, since the first pause creates it.
        let store = match &self.server {
            Some(store) => store.clone(),
            None => Store::open_read_only(&self.location, self.scope.clone(), self.timeout).await?,
        };
        let state = timewindow_runner::State::read(&store, &[], &|_, _| Ok(None)).await?;
        Ok(Pauses {
            read: Some(Arc::new(state)),
            unknown: None,
        })
    }
}

impl Pauses {
    pub(crate) fn of(&self, source: &str) -> Controls {
        let controls = self.read.as_ref().map(|state| state.controls(source));
        controls
            .unwrap_or(Ok(Controls::default()))
            .unwrap_or_else(|error| {
                tracing::warn!(source, "it counts as not paused: {error}");
                Controls::default()
            })
    }
}
