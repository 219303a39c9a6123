//! One self-contained HTML page that says how each job is, and what became of every firing.
//!
//! [`Page::html`] is pure. It escapes all text, but masks none: give it no secret. What it makes of a
//! job has a bounded size, however long the job's history is.

mod durations;
mod html;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::Arc;

use jiff::Timestamp;
use timewindow_runner::{JobView, Run, Spec};

/// All that the page shows.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The command's name.
    pub tool: &'static str,
    /// What it calls a job.
    pub noun: &'static str,
    /// The config's name.
    pub name: String,
    /// What the jobs act on.
    pub target: Option<String>,
    /// When the jobs were judged.
    pub at: Timestamp,
    /// When a tick last arrived.
    pub last_tick: Option<Timestamp>,
    /// What is wrong with the whole, whatever each job's health.
    pub problems: Vec<String>,
    /// What else there is to say of the whole.
    pub notes: Vec<String>,
    /// From when on the jobs have all their rows, if history holds more.
    pub all_since: Option<Timestamp>,
    /// Likewise for the rows of trouble, which may reach further back.
    pub trouble_since: Option<Timestamp>,
    /// In the config's order.
    pub jobs: Vec<Job>,
}

/// A job, and its past.
#[derive(Clone, Debug)]
pub struct Job {
    /// How it stands.
    pub view: JobView,
    /// Its schedules, and its timeout: zero if that is not known.
    pub spec: Arc<Spec>,
    /// Its rows of history, newest first.
    pub runs: Vec<Run>,
    /// What its last failed run printed.
    pub output: Option<String>,
    /// What an operator can do about it: each purpose, and its command line.
    pub commands: Vec<(&'static str, String)>,
}
