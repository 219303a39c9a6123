//! A config's jobs and their state: how a command reads it, and how a tick comes by its lease.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use timewindow_runner::store::{Error, Life, Location, Lookup, Records, Scope, Store};
use timewindow_runner::{
    FORMAT, JobView, Migrated, Opened, Options, Session, Spec, State, Stop, Tick,
};

use crate::{Common, OnStateError};

/// What the shared commands need to know of a config.
pub struct Jobs<'a> {
    /// The command's name.
    pub tool: &'static str,
    /// The shared keys.
    pub common: &'a Common,
    /// Each job, in the config's order.
    pub specs: Vec<&'a Arc<Spec>>,
    /// Where the state is.
    pub location: Location,
    /// What the jobs act on, if each target has a state of its own.
    pub target: Option<String>,
    /// How often ticks are meant to come; zero for a tool that has none.
    pub period: Duration,
    /// How long one step against the state may take.
    pub store_timeout: Duration,
    /// Keys to read with the state.
    pub lookups: Vec<Lookup>,
    /// Carries over a record of format 1.
    pub migrate: Migration<'a>,
}

/// An owned [`Migrate`](timewindow_runner::Migrate).
pub type Migration<'a> = Box<dyn Fn(&str, &Records) -> Result<Option<Migrated>, Error> + Sync + 'a>;

/// How a tick stands after it has asked for the lease.
#[derive(Debug)]
pub enum Entry {
    /// It does the work. If the store failed and it goes on without, that is among its errors.
    Working(Box<Session>),
    /// It leaves the work to a holder that is alive.
    Locked,
    /// It does nothing, because of a stop or of what is among its errors.
    Barred,
}

/// What fails a tick as a whole, whatever its jobs did.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Errors(Vec<String>);

impl Jobs<'_> {
    /// Connects, creating the state if there is none.
    ///
    /// # Errors
    /// When the store cannot be reached in time.
    pub async fn connect(&self) -> Result<Store, Error> {
        Store::open(&self.location, self.scope(), self.store_timeout).await
    }

    /// Reads the state, and creates and changes nothing.
    ///
    /// # Errors
    /// When the store fails, or the state is damaged.
    pub async fn peek(&self) -> Result<(Store, State), Error> {
        let store = Store::open_read_only(&self.location, self.scope(), self.store_timeout).await?;
        let state = State::read(&store, &self.lookups, &self.migrate).await?;
        Ok((store, state))
    }

    /// How each job stands. By default a firing may wait for one period and its timeout.
    ///
    /// # Errors
    /// When a control is damaged.
    pub fn views(
        &self,
        state: &State,
        tick: &Tick,
        grace: Option<Duration>,
    ) -> Result<Vec<JobView>, Error> {
        let grace = |spec: &Spec| grace.unwrap_or(self.period.saturating_add(spec.timeout));
        self.specs
            .iter()
            .map(|spec| state.view(spec, tick, grace(spec)))
            .collect()
    }

    /// The options of a session that has no deadline.
    pub fn options(&self, stop: &Stop) -> Options {
        Options {
            stop: stop.clone(),
            // A bid ends by itself, at a sign of life or with a dead holder's lease.
            patience: Duration::from_mins(5),
            runs_unrecorded: self.common.on_state_error == OnStateError::Run,
            history: self.common.history,
            lookups: self.lookups.clone(),
            ..Options::default()
        }
    }

    /// Asks for the lease. `insists` names work that the holder will not do, as in "replayed".
    pub async fn enter(
        &self,
        options: &Options,
        insists: Option<&str>,
        errors: &mut Errors,
    ) -> Entry {
        let open = async { Session::open(&self.connect().await?, options, &self.migrate).await };
        let holder = match options.stop.draining().run_until_cancelled(open).await {
            None => return Entry::Barred,
            Some(Ok(Opened::Ours(session))) => return Entry::Working(session),
            Some(Ok(Opened::Theirs(holder))) => holder,
            Some(Err(error)) => {
                errors.add(error);
                let without = || Entry::Working(Box::new(Session::unrecorded(options)));
                return if options.runs_unrecorded {
                    without()
                } else {
                    Entry::Barred
                };
            }
        };
        let (who, trouble) = match (holder.life, insists) {
            (Life::Alive, None) => {
                tracing::info!("leaving the work to {}, which holds the lease", holder.description);
                return Entry::Locked;
            }
            (Life::Alive, Some(done)) => (holder.description, format!("so nothing was {done}; try again when it ends")),
            (Life::Overdue, _) => (holder.description, "which is past its worst case; end that process".to_owned()),
            (Life::Silent, _) => (
                holder.description,
                "which shows no sign of life, and the budget leaves no time to take over; the next tick will".to_owned(),
            ),
        };
        errors.add(format_args!("the lease is held by {who}, {trouble}"));
        Entry::Barred
    }

    /// Whether a session that was opened for `other` serves these jobs too.
    pub fn has_state_of<'a>(&'a self, other: &'a Jobs<'a>) -> bool {
        let settings = |jobs: &'a Jobs<'a>| {
            (
                jobs.scope(),
                &jobs.location,
                jobs.store_timeout,
                jobs.common.on_state_error,
                jobs.common.history,
            )
        };
        settings(self) == settings(other)
    }

    fn scope(&self) -> Scope {
        let scope = Scope::new(self.tool, &self.common.name, FORMAT);
        match &self.target {
            Some(target) => scope.variant(target),
            None => scope,
        }
    }
}

impl Errors {
    /// Logs `error` and keeps it, unless it is here already.
    pub fn add(&mut self, error: impl Display) {
        let error = error.to_string();
        if !self.0.contains(&error) {
            tracing::error!("{error}");
            self.0.push(error);
        }
    }

    /// Closes `session`, and adds what its store failed at.
    pub async fn close(&mut self, session: &Session) {
        session
            .close()
            .await
            .into_iter()
            .for_each(|error| self.add(error));
    }
}

impl std::ops::Deref for Errors {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}
