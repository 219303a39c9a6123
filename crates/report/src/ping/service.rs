//! How each monitoring service spells a start, a success and a failure.
//!
//! All but Healthchecks read the query, so a suffix on the path would leave a failure unsaid.

use timewindow_http::Url;
use timewindow_output::text;
use uuid::Uuid;

use crate::Exit;

/// What a ping says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Start,
    End(Exit),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Healthchecks,
    UptimeKuma,
    Cronitor,
    Sentry,
}

impl Service {
    /// Known by the shape of its URL, since most can be hosted anywhere.
    pub(super) fn of(url: &Url) -> Self {
        let by_query = url
            .query_pairs()
            .find_map(|(key, value)| match (&*key, &*value) {
                ("status", "up" | "down") => Some(Self::UptimeKuma),
                ("state", "run" | "complete" | "fail" | "ok") => Some(Self::Cronitor),
                ("status", "in_progress" | "ok" | "error") => Some(Self::Sentry),
                _ => None,
            });
        match Vec::from_iter(url.path().split('/').filter(|part| !part.is_empty()))[..] {
            [.., "api", "push", _] => Self::UptimeKuma,
            [.., "api", _, "cron", _, _] | [.., "api", _, "cron", _] => Self::Sentry,
            // Healthchecks has `/start` and `/fail` in the last place.
            ["p", _, monitor] if !["start", "fail"].contains(&monitor) => Self::Cronitor,
            [_] if url.host_str() == Some("cronitor.link") => Self::Cronitor,
            _ => by_query.unwrap_or(Self::Healthchecks),
        }
    }

    /// Whether its service takes `url`, as it is written, for a success.
    pub(super) fn means_success(url: &Url) -> bool {
        let service = Self::of(url);
        service
            .word(Signal::End(Exit::Done))
            .is_some_and(|(key, success)| {
                let given = url.query_pairs().find(|(name, _)| name == key);
                given.is_none_or(|(_, word)| word == success || word == "ok")
            })
    }

    /// Where `signal` goes. `None` if the service has no such signal.
    pub(super) fn address(
        self,
        base: &Url,
        signal: Signal,
        run: Option<Uuid>,
        words: &str,
    ) -> Option<Url> {
        let (mut url, run) = (base.clone(), run.map(|run| run.to_string()));
        let mut ours = Vec::from_iter(match self {
            Self::Healthchecks => run.map(|run| ("rid", run)),
            Self::Cronitor => run.map(|run| ("series", run)),
            Self::Sentry => run.map(|run| ("check_in_id", run)),
            Self::UptimeKuma => Some(("msg", text::excerpt(words.as_bytes(), false, 200))),
        });
        let path = base.path().trim_end_matches('/');
        match (self, signal) {
            (Self::Healthchecks, Signal::End(Exit::Done)) => {}
            (Self::Healthchecks, Signal::Start) => url.set_path(&format!("{path}/start")),
            (Self::Healthchecks, Signal::End(exit)) => {
                url.set_path(&format!("{path}/{}", exit.code()));
            }
            _ => ours.insert(0, self.word(signal).map(|(key, word)| (key, word.into()))?),
        }
        if !ours.is_empty() {
            let theirs = base.query_pairs();
            let theirs = theirs.filter(|(key, _)| ours.iter().all(|(ours, _)| ours != key));
            let mut query = url.query_pairs_mut();
            query.clear().extend_pairs(theirs).extend_pairs(&ours);
        }
        Some(url)
    }

    /// The parameter that says `signal`.
    fn word(self, signal: Signal) -> Option<(&'static str, &'static str)> {
        let (key, start, success, failure) = match self {
            Self::Healthchecks => return None,
            Self::UptimeKuma => ("status", None, "up", "down"),
            Self::Cronitor => ("state", Some("run"), "complete", "fail"),
            Self::Sentry => ("status", Some("in_progress"), "ok", "error"),
        };
        match signal {
            Signal::Start => Some((key, start?)),
            Signal::End(Exit::Done) => Some((key, success)),
            Signal::End(_) => Some((key, failure)),
        }
    }
}
