//! `status` for a tool whose jobs' records are the engine's.

use std::time::Duration;

use jiff::Timestamp;
use timewindow_output::console::{self, Tone};
use timewindow_runner::store::Store;
use timewindow_runner::{JobView, State, Tick};

use super::page::{self, Page};
use super::status::{self, Remark};
use crate::{Failure, Jobs};

/// How a config's jobs stand at one moment, by the stored state alone.
pub struct Overview<'a> {
    /// The jobs.
    pub jobs: Jobs<'a>,
    /// The moment.
    pub tick: Tick,
    /// One for each job. A tool may amend them with what only it knows.
    pub views: Vec<JobView>,
    stored: (Store, State),
}

impl<'a> Overview<'a> {
    /// Judges as if it were `at`, or else now. For `grace`, see [`Jobs::views`].
    ///
    /// # Errors
    /// When the store fails, or the state is damaged.
    pub async fn read(
        jobs: Jobs<'a>,
        at: Option<Timestamp>,
        grace: Option<Duration>,
    ) -> Result<Self, Failure> {
        let stored = jobs.peek().await?;
        let mut tick = Tick::at(Timestamp::now(), jobs.period);
        tick.now = at.unwrap_or(tick.now);
        Ok(Self {
            views: jobs.views(&stored.1, &tick, grace)?,
            jobs,
            tick,
            stored,
        })
    }

    /// What was read.
    pub fn state(&self) -> &State {
        &self.stored.1
    }

    /// How many jobs are red.
    pub fn in_trouble(&self) -> usize {
        self.views
            .iter()
            .filter(|view| view.health.is_red())
            .count()
    }

    /// The status page.
    ///
    /// # Errors
    /// When the history cannot be read.
    pub async fn page(&self) -> Result<Page, Failure> {
        let mut page = self.jobs.outline(&self.views, self.tick.now);
        page.last_tick = self.state().last_tick();
        if page.last_tick.is_none() {
            let tick = self.jobs.tick_line();
            let problem = format!("No tick has been recorded. Have a scheduler start “{tick}”.");
            page.problems.push(problem);
        }
        page.problems
            .extend(status::clock_trouble(page.last_tick, self.tick.now));
        page::complete(page, &self.stored).await
    }

    /// Prints the [table](status::lines) with a tool's `own` remarks, unless JSON stands for it. Then
    /// says when a tick last arrived at `place`, and how many jobs are red.
    pub fn say(&self, place: &str, own: impl Fn(usize) -> Vec<Remark>) {
        let (last_tick, now) = (self.state().last_tick(), self.tick.now);
        if !console::wants_json() {
            console::say_all(status::lines(&self.views, now, &self.jobs, own));
        }
        console::say_all(status::last_tick(last_tick, now, place, &self.jobs));
        let (red, all) = (self.in_trouble(), self.views.len());
        if red != 0 {
            console::say(Tone::Bad.line(format_args!("in trouble: {red} of {all}")));
        }
    }
}
