//! dispatch's part of the store: a record for each route, under one lease for each base URL.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::duration;
use timewindow_store::{Acquired, Error, Holder, Lease, Life, Location, Scope, Store};

use crate::TOOL;
use crate::config::{Config, Origin};
use crate::plan::{Record, Tick};

/// Every route's key starts with `/`, so this is no route's.
const PULSE_KEY: &str = "watch";

/// The state of one config's calls to one origin.
pub(crate) struct State<'a> {
    config: &'a Config,
    location: Location,
    scope: Scope,
}

/// What the state holds.
#[derive(Debug)]
pub(crate) struct Stored {
    /// One for each route, in the config's order.
    pub(crate) records: Vec<Option<Record>>,
    /// When a tick last arrived, before this one.
    pub(crate) last_tick: Option<Timestamp>,
    pulse: Option<Pulse>,
}

/// The answer to [`State::take`].
pub(crate) enum Turn {
    Ours(Lease, Stored),
    Theirs(Holder),
}

/// How `watch`, which holds the lease with no end, shows that it is still at work.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Pulse {
    pub(crate) at: Timestamp,
    /// If no newer one has come by then, it is stuck.
    pub(crate) stale_at: Timestamp,
}

impl<'a> State<'a> {
    pub(crate) fn new(
        config: &'a Config,
        origin: &Origin,
    ) -> Result<Self, timewindow_cli::Failure> {
        // Staging's tick must neither move production's cursors nor stand in for its tick.
        let name = format!("{}@{origin}", config.common.name);
        Ok(Self {
            config,
            location: config.common.state.locate()?,
            scope: Scope::new(TOOL, &name, Record::FORMAT),
        })
    }

    pub(crate) fn location(&self) -> &Location {
        &self.location
    }

    /// Reads without the lease, and creates nothing.
    pub(crate) async fn peek(&self) -> Result<Stored, Error> {
        let timeout = self.config.store_timeout;
        self.read(&Store::open_read_only(&self.location, self.scope.clone(), timeout).await?)
            .await
    }

    /// Asks for the lease, and reads. Past `worst_case`, other ticks stop trusting this one.
    pub(crate) async fn take(&self, worst_case: Option<Duration>) -> Result<Turn, Error> {
        let store = Store::open(
            &self.location,
            self.scope.clone(),
            self.config.store_timeout,
        )
        .await?;
        let now = Timestamp::now();
        let lease = match store.acquire(now, worst_case, Duration::ZERO).await? {
            Acquired::Won(lease) => lease,
            Acquired::Held(mut holder) => {
                let pulse = self.read(&store).await?.pulse;
                if pulse.is_some_and(|pulse| pulse.stale_at < now) {
                    holder.life = Life::Overdue;
                }
                return Ok(Turn::Theirs(holder));
            }
        };
        match self.read(&store).await {
            Ok(mut stored) => {
                stored.last_tick = lease.previous_heartbeat();
                if stored.pulse.is_some() {
                    lease.delete(PULSE_KEY);
                }
                Ok(Turn::Ours(lease, stored))
            }
            Err(error) => {
                // Kept, it would make the next tick leave the work to nobody.
                let _ = lease.release().await;
                Err(error)
            }
        }
    }

    async fn read(&self, store: &Store) -> Result<Stored, Error> {
        let snapshot = store.read(&[]).await?;
        let records = self.config.routes.iter().map(|route| {
            match (snapshot.records.get(route.name())?, route.former_name()) {
                (None, Some(former)) => snapshot.records.get(former),
                (record, _) => Ok(record),
            }
        });
        let pulse: Option<Pulse> = snapshot.records.get(PULSE_KEY)?;
        Ok(Stored {
            records: records.collect::<Result<_, _>>()?,
            last_tick: snapshot.heartbeat.max(pulse.map(|pulse| pulse.at)),
            pulse,
        })
    }
}

impl Stored {
    /// What a tick goes on when it has no state.
    pub(crate) fn nothing(config: &Config) -> Self {
        Self {
            records: vec![None; config.routes.len()],
            last_tick: None,
            pulse: None,
        }
    }

    /// Drops the records that `tick` refuses, with one warning for them all.
    pub(crate) fn discard_future(&mut self, config: &Config, tick: &Tick) {
        let mut refused = Vec::new();
        for (route, record) in config.routes.iter().zip(&mut self.records) {
            if let Some(Err(error)) = record
                .as_ref()
                .map(|record| tick.check(record, config.tick))
            {
                refused.push((route.name(), error));
                *record = None;
            }
        }
        if let Some((route, error)) = refused.first() {
            tracing::warn!(
                "discarded {} over {} ahead of the clock, such as that of {route}: {error}",
                timewindow_cli::text::counted(refused.len(), "cursor"),
                duration::format(config.tick),
            );
        }
    }

    /// Whether some route needs a boundary from elsewhere.
    pub(crate) fn lacks_a_cursor(&self) -> bool {
        self.records.iter().any(Option::is_none)
    }
}

impl Pulse {
    pub(crate) fn store(self, lease: &Lease) {
        lease.put(PULSE_KEY, &self);
    }
}
