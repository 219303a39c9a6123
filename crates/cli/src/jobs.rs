//! A config's jobs: their state, their past, and what to type about them.

mod archive;
mod remedy;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use timewindow_output::env;
use timewindow_runner::store::{Error, Location, Lookup, Records, Scope, Store};
use timewindow_runner::{FORMAT, JobView, Migrated, Spec, State, Tick};

pub use self::archive::Archive;
pub use self::remedy::describe_pause;
use crate::Common;

/// What the shared commands need to know of a config.
pub struct Jobs<'a> {
    /// The command's name.
    pub tool: &'static str,
    /// What it calls a job.
    pub noun: &'static str,
    /// Its subcommand that makes a tick; empty if that needs none.
    pub tick_verb: &'static str,
    /// Whether it has a GitHub action, whose inputs stand for its commands in a workflow.
    pub has_action: bool,
    /// The shared keys.
    pub common: &'a Common,
    /// Each job, in the config's order.
    pub specs: Vec<&'a Arc<Spec>>,
    /// The jobs that this process leaves to others.
    pub left_out: BTreeSet<&'a str>,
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

impl<'a> Jobs<'a> {
    /// With no jobs, state or ticks. A tool fills in what it has.
    pub fn new(tool: &'static str, noun: &'static str, common: &'a Common) -> Self {
        Self {
            tool,
            noun,
            tick_verb: "run",
            has_action: false,
            common,
            specs: Vec::new(),
            left_out: BTreeSet::new(),
            location: Location::None,
            target: None,
            period: Duration::ZERO,
            store_timeout: Duration::ZERO,
            lookups: Vec::new(),
            migrate: Box::new(|_, _| Ok(None)),
        }
    }

    /// Connects, creating the state if there is none.
    ///
    /// # Errors
    /// When the store cannot be reached in time.
    pub async fn connect(&self) -> Result<Store, Error> {
        Store::open(&self.location, self.scope(), self.store_timeout).await
    }

    /// A state beside the config's own, with a lease of its own. It connects on first use.
    ///
    /// # Errors
    /// When no client can be built for the store.
    pub fn annex(&self, name: &str) -> Result<Store, Error> {
        Store::lazy(
            &self.location,
            self.scope().heartbeat_key(None).variant(name),
            self.store_timeout,
        )
    }

    /// Reads the state, and creates and changes nothing.
    ///
    /// # Errors
    /// When the store fails, or the state is damaged.
    pub async fn peek(&self) -> Result<(Store, State), Error> {
        let store = Store::open_read_only(&self.location, self.scope(), self.store_timeout).await?;
        let mut state = State::read(&store, &self.lookups, &self.migrate).await?;
        state.follow_renames(&self.specs, |_| false);
        Ok((store, state))
    }

    /// Whether there is reason to think that the next tick will know nothing of this one.
    pub fn has_no_memory(&self, state: &State) -> bool {
        let on_ci =
            env::on_github_actions() || env::var("CI").is_some_and(|ci| ci != "false" && ci != "0");
        !state.remembers() && !self.location.is_shared() && (on_ci || self.location.is_throwaway())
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

    /// Whether a session that was opened for `other` serves these jobs too.
    pub(crate) fn has_state_of<'b>(&'b self, other: &'b Jobs<'b>) -> bool {
        let settings = |jobs: &'b Jobs<'b>| {
            (
                jobs.scope(),
                &jobs.location,
                jobs.store_timeout,
                jobs.common.runs_unrecorded,
                jobs.common.history,
            )
        };
        settings(self) == settings(other)
    }

    fn scope(&self) -> Scope {
        let scope = Scope::new(self.tool, &self.common.name, FORMAT)
            .heartbeat_key(self.common.heartbeat_key.as_deref());
        match &self.target {
            Some(target) => scope.variant(target),
            None => scope,
        }
    }
}
