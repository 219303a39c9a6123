//! What operators ask for. Controls are written without the lease, and read as each run is begun.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::{Window, timestamp};
use timewindow_store::{Error, Records};

/// Whoever made an older request has long stopped waiting for it.
const REQUEST_LIFE: Duration = Duration::from_hours(24);

/// The controls that apply to one job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    /// Its own and those for all jobs, oldest first. Each lasts until the next at most.
    pub(crate) pauses: Vec<Pause>,
    /// Losses up to this row of its history are accepted.
    pub(crate) dismissed: Option<u64>,
    pub(crate) dismissed_at: Timestamp,
    pub(crate) request: Option<(Timestamp, Request)>,
}

/// A pause. One that ends as it begins is a resumption.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    /// When it was asked for.
    pub since: Timestamp,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
    /// Why, in the operator's words.
    pub reason: Option<String>,
}

/// Work that an operator asks for, beyond what is due.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The lost firings, with their original slots.
    Retry,
    /// A run for each slot in `window`, oldest first and past any cap.
    Backfill {
        /// The slots.
        window: Window,
        /// Whether to run those that are done or mirrored too.
        again: bool,
        /// A backfill resumes the last one, if that is unfinished and has the same name.
        name: String,
    },
}

/// Where a control is stored.
#[derive(Clone, Copy)]
pub(crate) enum Key<'a> {
    /// Of one job, or of all.
    Pauses(Option<&'a str>),
    Dismissed(&'a str),
    Request(&'a str),
    /// When a borrower was last asked for the lease.
    Wanted,
}

impl Controls {
    pub(crate) fn of(
        job: &str,
        formerly: Option<&str>,
        inherited: Option<&Pause>,
        stored: &Records,
    ) -> Result<Self, Error> {
        if stored.is_empty() {
            return Ok(Self::default());
        }
        let mut pauses = Key::Pauses(None).pauses(stored)?;
        pauses.extend(inherited.cloned());
        let mut dismissal: Option<(u64, Timestamp)> = None;
        for name in formerly.into_iter().chain([job]) {
            pauses.extend(Key::Pauses(Some(name)).pauses(stored)?);
            dismissal = dismissal.max(stored.get(&Key::Dismissed(name).text())?);
        }
        pauses.sort_by_key(|pause| pause.since);
        pauses.dedup();
        Ok(Self {
            pauses,
            dismissed: dismissal.map(|(through, _)| through),
            dismissed_at: dismissal.unwrap_or_default().1,
            request: stored.get(&Key::Request(job).text())?,
        })
    }

    /// The pause in force. It counts from when it is seen, even if a clock that was ahead has put its
    /// start after its end.
    pub fn pause(&self, now: Timestamp) -> Option<&Pause> {
        let lasts = |pause: &&Pause| {
            pause
                .until
                .is_none_or(|end| end != pause.since && now < end)
        };
        self.pauses.last().filter(lasts)
    }

    /// The latest request and when it was made, unless that is long ago. It may have been served.
    pub fn request(&self, now: Timestamp) -> Option<(Timestamp, &Request)> {
        let (asked, request) = self.request.as_ref()?;
        (timestamp::age(*asked, now) < REQUEST_LIFE).then_some((*asked, request))
    }

    /// The times for which the job was paused, in order.
    pub fn paused(&self) -> impl Iterator<Item = (Window, &Pause)> {
        self.pauses.iter().enumerate().map(|(place, pause)| {
            let next = self.pauses.get(place + 1).map(|next| next.since);
            let end = pause.until.into_iter().chain(next).min();
            (
                Window::new(pause.since, end.unwrap_or(Timestamp::MAX)),
                pause,
            )
        })
    }
}

impl Pause {
    /// Makes this later than `earlier`, at the same length if it is a resumption.
    pub(crate) fn follow(&mut self, earlier: &Self) {
        let resumes = self.until == Some(self.since);
        self.since = self
            .since
            .max(timestamp::add(earlier.since, Duration::from_nanos(1)));
        self.until = if resumes {
            Some(self.since)
        } else {
            self.until
        };
    }
}

impl Key<'_> {
    pub(crate) fn is_pauses(key: &str) -> bool {
        key.starts_with("pauses")
    }

    pub(crate) fn text(self) -> String {
        match self {
            Self::Pauses(None) => "pauses".to_owned(),
            Self::Pauses(Some(job)) => format!("pauses:{job}"),
            Self::Dismissed(job) => format!("dismissed:{job}"),
            Self::Request(job) => format!("request:{job}"),
            Self::Wanted => "wanted".to_owned(),
        }
    }

    pub(crate) fn pauses(self, stored: &Records) -> Result<Vec<Pause>, Error> {
        Ok(stored.get(&self.text())?.unwrap_or_default())
    }
}
