//! The page in the order and words in which it is read.

use std::borrow::Borrow;
use std::time::Duration;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use timewindow::{duration, timestamp};
use timewindow_runner::Health;

use crate::durations::Durations;
use crate::timeline::{Axis, CELLS, Mark, Timeline, place};
use crate::{Job, Page};

const STYLE: &str = include_str!("../templates/page.css");

/// How many runs are drawn and listed one by one, on the whole page. The jobs share them.
const BARS: usize = 6000;
const LISTED: usize = 1500;

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Html<'a> {
    page: &'a Page,
    axis: Axis,
    /// The worst first.
    troubled: Vec<Row<'a>>,
    others: Vec<Row<'a>>,
    /// How many jobs have each health.
    tally: Vec<(Health, usize)>,
    listed: usize,
}

struct Row<'a> {
    job: &'a Job,
    timeline: Timeline,
    durations: Option<Durations>,
}

impl Page {
    /// The whole document.
    pub fn html(&self) -> String {
        let axis = Axis::of(self);
        let share = |all: usize, most| (all / self.jobs.len().max(1)).clamp(3, most);
        let rows = self.jobs.iter().map(|job| Row {
            job,
            timeline: Timeline::of(job, axis, self.at),
            durations: Durations::of(job, share(BARS, CELLS)),
        });
        let (mut troubled, mut others): (Vec<_>, Vec<_>) =
            rows.partition(|row| row.job.view.health.is_red());
        troubled.sort_by_key(|row| row.job.view.health);
        others.sort_by_key(|row| (row.job.view.pause.is_none(), row.timeline.is_calm()));
        let mut healths = Vec::from_iter(self.jobs.iter().map(|job| job.view.health));
        healths.sort();
        let tally = healths.chunk_by(PartialEq::eq);
        let html = Html {
            page: self,
            axis,
            troubled,
            others,
            tally: tally.map(|same| (same[0], same.len())).collect(),
            listed: share(LISTED, 5),
        };
        html.to_string()
    }

    /// The Content-Security-Policy that the document states: its own style sheet, and nothing else.
    pub fn policy() -> String {
        let hash = BASE64_STANDARD.encode(Sha256::digest(STYLE));
        format!(
            "default-src 'none'; style-src 'sha256-{hash}'; base-uri 'none'; form-action 'none'"
        )
    }
}

impl Html<'_> {
    fn is_red(&self) -> bool {
        !(self.troubled.is_empty() && self.page.problems.is_empty())
    }

    fn headline(&self) -> String {
        let (all, noun) = (self.page.jobs.len(), self.page.noun);
        match (self.troubled.len(), self.page.problems.first()) {
            (0, Some(_)) if self.page.jobs.iter().all(|job| job.runs.is_empty()) => {
                "Nothing has run yet".to_owned()
            }
            (0, Some(_)) => format!("{} needs attention", self.page.tool),
            (0, None) => "Nothing needs attention".to_owned(),
            (1, _) if all == 1 => format!("The {noun} needs attention"),
            (1, _) => format!("1 of {all} {noun}s needs attention"),
            (red, _) => format!("{red} of {all} {noun}s need attention"),
        }
    }

    fn relative(&self, at: impl Borrow<Timestamp>) -> String {
        let (at, now) = (*at.borrow(), self.page.at);
        let about = |age: Duration| match age.as_secs() {
            seconds @ ..120 => format!("{seconds}s"),
            seconds => duration::approximate(Duration::from_mins(seconds / 60)),
        };
        if now < at {
            format!("in {}", about(timestamp::age(now, at)))
        } else {
            format!("{} ago", about(timestamp::age(at, now)))
        }
    }

    fn date(&self, at: impl Borrow<Timestamp>) -> String {
        at.borrow().strftime("%b %-d %H:%M").to_string()
    }

    fn span(&self, length: impl Borrow<Duration>) -> String {
        duration::approximate(*length.borrow())
    }

    fn firings(&self, count: impl Borrow<u64>) -> String {
        match count.borrow() {
            1 => "1 firing".to_owned(),
            count => format!("{count} firings"),
        }
    }
}
