//! What the config's `state` holds: operators' pauses, and on Redis the replicas' claims.

use std::sync::Arc;
use std::time::{Duration, Instant};

use timewindow_cli::{Common, Failure, Jobs};
use timewindow_runner::store::{Error, Location, Scope, Store};
use timewindow_runner::{Claims, Controls, FORMAT};
use tokio::sync::{Mutex, watch};

use crate::TOOL;

/// The way to the state. It connects on first use, and creates no file.
pub(crate) struct State {
    pub claims: Option<Claims>,
    redis: Option<Store>,
    location: Location,
    scope: Scope,
    timeout: Duration,
    /// When the last reading ended, and whether it succeeded. It is held during one.
    last_reading: Mutex<Option<(Instant, bool)>>,
    known: watch::Sender<Pauses>,
}

/// Every source's pauses, as one reading found them.
#[derive(Clone, Default)]
pub(crate) struct Pauses(Arc<timewindow_runner::State>);

/// The config as the shared commands know it. Whoever needs its sources or its state adds them.
pub(crate) fn jobs(common: &Common) -> Jobs<'_> {
    Jobs {
        tool: TOOL,
        common,
        specs: Vec::new(),
        location: Location::None,
        target: None,
        period: Duration::ZERO,
        store_timeout: Duration::ZERO,
        lookups: Vec::new(),
        migrate: Box::new(|_, _| Ok(None)),
    }
}

impl State {
    pub(crate) fn new(common: &Common, timeout: Duration) -> Result<Self, Failure> {
        let location = common.state.locate()?;
        let scope = Scope::new(TOOL, &common.name, FORMAT);
        let connect = || Store::lazy(&location, scope.clone(), timeout);
        let redis = location.is_redis().then(connect).transpose()?;
        Ok(Self {
            claims: redis.clone().map(|store| Claims::new(store, timeout)),
            redis,
            location,
            scope,
            timeout,
            last_reading: Mutex::default(),
            known: watch::Sender::default(),
        })
    }

    /// Reads the pauses. All who ask during a reading share it, however many sources are due.
    pub(crate) async fn pauses(&self) -> Pauses {
        self.pauses_within(Duration::ZERO).await
    }

    /// The pauses as they were at most `age` ago. While the store fails, the last known hold.
    pub(crate) async fn pauses_within(&self, age: Duration) -> Pauses {
        let asked = Instant::now();
        let mut last = self.last_reading.lock().await;
        let worked = last.is_none_or(|(_, worked)| worked);
        // Only those who must have news wait for a store that has just failed.
        let serves = |(ended, _): (Instant, _)| asked <= ended + age || !(worked || age.is_zero());
        if !last.is_some_and(serves) {
            let read = Box::pin(self.read()).await;
            *last = Some((Instant::now(), read.is_ok()));
            match read {
                Ok(pauses) => drop(self.known.send_replace(pauses)),
                Err(error) if worked => tracing::warn!("pauses cannot be read: {error}"),
                Err(_) => {}
            }
        }
        self.known_pauses()
    }

    /// For a report, which a store that hangs must not hold up.
    pub(crate) async fn pauses_soon(&self) -> Pauses {
        let read = tokio::time::timeout(Duration::from_secs(1), self.pauses()).await;
        read.unwrap_or_else(|_| self.known_pauses())
    }

    pub(crate) fn known_pauses(&self) -> Pauses {
        self.known.borrow().clone()
    }

    async fn read(&self) -> Result<Pauses, Error> {
        // A file is opened anew, since the first pause creates it.
        let store = match &self.redis {
            Some(store) => store.clone(),
            None => Store::open_read_only(&self.location, self.scope.clone(), self.timeout).await?,
        };
        let state = timewindow_runner::State::read(&store, &[], &|_, _| Ok(None)).await?;
        Ok(Pauses(Arc::new(state)))
    }
}

impl Pauses {
    pub(crate) fn of(&self, source: &str) -> Controls {
        self.0.controls(source).unwrap_or_else(|error| {
            tracing::warn!(source, "it counts as not paused: {error}");
            Controls::default()
        })
    }
}
