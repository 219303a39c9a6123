//! `pause` and `resume`.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use timewindow::{duration, timestamp};
use timewindow_output::{console, secrets};
use timewindow_runner::Pause;

use super::{check_names, peek, warn_if_unused};
use crate::jobs::describe_pause;
use crate::{Failure, Jobs};

/// A reason comes back with each write of each tick.
const LONGEST_REASON: usize = 500;

#[derive(Clone, Debug, clap::Args)]
pub struct PauseArgs {
    /// The jobs [default: all, also those added later]
    #[arg(value_name = "JOB")]
    pub(super) jobs: Vec<String>,
    /// Resume by itself after this long [default: never]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    length: Option<Duration>,
    /// Why, for whoever sees the pause; at most 500 characters
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct ResumeArgs {
    /// The jobs [default: all]
    #[arg(value_name = "JOB")]
    pub(super) jobs: Vec<String>,
}

impl PauseArgs {
    pub(super) async fn run(&self, jobs: &Jobs<'_>) -> Result<(), Failure> {
        let (now, reason) = (Timestamp::now(), self.reason.as_deref());
        if self.length == Some(Duration::ZERO) {
            return Err(Failure::usage("--for must be longer than zero"));
        } else if reason.is_some_and(|reason| LONGEST_REASON < reason.chars().count()) {
            return Err(Failure::usage(format_args!(
                "--reason is over {LONGEST_REASON} characters; shorten it"
            )));
        }
        let pause = Pause {
            since: now,
            until: self.length.map(|length| timestamp::add(now, length)),
            reason: reason.map(|reason| secrets::redact(reason).into_owned()),
        };
        let paused = set(jobs, &self.jobs, &pause).await?;
        for job in each(&self.jobs) {
            let (who, how) = (job.unwrap_or("all jobs"), describe_pause(&pause));
            console::say(format!("{who}: {how}; {}", jobs.remedy_for_pause(job)));
        }
        for (job, before) in &paused {
            let outlasts = |end| {
                before
                    .as_ref()
                    .is_some_and(|it| it.until.is_none_or(|it| end < it))
            };
            if pause.until.is_some_and(outlasts) {
                tracing::warn!("the pause of `{job}` now ends sooner; pause it again to keep it");
            }
        }
        let names = Vec::from_iter(paused.iter().map(|(name, _)| name));
        console::json(&json!({ "ok": true, "paused": names, "pause": pause }));
        Ok(())
    }
}

impl ResumeArgs {
    pub(super) async fn run(&self, jobs: &Jobs<'_>) -> Result<(), Failure> {
        let now = Timestamp::now();
        let resumption = Pause {
            since: now,
            until: Some(now),
            reason: None,
        };
        let before = set(jobs, &self.jobs, &resumption).await?.into_iter();
        let resumed = Vec::from_iter(before.filter_map(|(name, was)| was.and(Some(name))));
        console::say_all(resumed.iter().map(|job| format!("{job}: resumed").into()));
        if resumed.is_empty() {
            console::say("nothing to resume: no pause was in force");
        }
        console::json(&json!({ "ok": true, "resumed": resumed }));
        Ok(())
    }
}

/// Stores `pause`. Returns each job that it applies to, and the pause that it was under.
async fn set<'a>(
    jobs: &'a Jobs<'_>,
    names: &[String],
    pause: &Pause,
) -> Result<Vec<(&'a str, Option<Pause>)>, Failure> {
    check_names(jobs, names)?;
    let (_, state) = peek(jobs).await?;
    warn_if_unused(jobs, &state);
    let store = jobs.connect().await?;
    state.pause(&store, each(names), pause.clone()).await?;
    let all = jobs.specs.iter().map(|spec| &spec.name);
    all.filter(|name| names.is_empty() || names.contains(name))
        .map(|name| Ok((&**name, state.controls(name)?.pause(pause.since).cloned())))
        .collect()
}

/// Each name, or with none, `None` for all jobs.
fn each(names: &[String]) -> impl Iterator<Item = Option<&str>> {
    let named = names.iter().map(|name| Some(name.as_str()));
    named.chain(names.is_empty().then_some(None))
}
