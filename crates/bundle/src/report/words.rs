//! The planner's results in English.

use std::fmt::{self, Display, Formatter};

use nix::sys::signal::Signal;
use timewindow::Cadence;
use timewindow::duration::{approximate, format};
use timewindow_output::console::{Line, Tone};

use crate::plan::{
    Due, Exited, Fault, LeftOut, Outcome, Reason, Run, Section, Status, Tally, Verdict,
};

/// What to say of a section that a watch has given no turn for too long.
pub(crate) const STARVED: &str = "it has waited a day for other sections to end; see its `depends_on` and `after`, and `parallel`";

/// How often a section runs.
pub(crate) fn cadence(section: &Section) -> String {
    match &section.cadence {
        _ if section.at_start => "as `bundle watch` starts".to_owned(),
        Cadence::EveryTick => "every tick".to_owned(),
        Cadence::Interval(interval) => format!("every {}", format(*interval)),
        Cadence::Schedule(schedule) => schedule.describe(),
    }
}

/// How long a section may run.
pub(crate) fn timeout(section: &Section) -> String {
    section.timeout().map_or_else(|| "none".to_owned(), format)
}

/// A signal's name, if it has one.
pub(crate) fn signal(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |it| it.to_string())
}

impl Outcome {
    /// What went wrong, if anything did.
    pub(crate) fn complaint(&self) -> Option<String> {
        let missed = !matches!(
            self.status(),
            Status::Ran | Status::Skipped | Status::Disabled | Status::Paused
        );
        if missed {
            Some(self.reason.to_string())
        } else {
            self.broken_promise()
        }
    }

    /// How the previous run failed to publish, if it did.
    pub(crate) fn broken_promise(&self) -> Option<String> {
        let due = self.unpublished.as_ref()?;
        Some(format!(
            "its previous run exited 0 but did not publish: {due}"
        ))
    }
}

impl Status {
    pub(crate) fn line(self) -> Line {
        let tone = match self {
            Self::Due => Tone::Active,
            Self::Ran => Tone::Good,
            Self::Skipped | Self::Disabled => Tone::Dim,
            Self::Deferred | Self::Blocked | Self::Graceful | Self::Paused => Tone::Warn,
            Self::Failed | Self::TimedOut => Tone::Bad,
        };
        tone.line(self)
    }
}

impl Verdict {
    pub(crate) fn line(self) -> Line {
        if self.is_green() {
            Tone::Good
        } else {
            Tone::Bad
        }
        .line(self)
    }
}

/// As in JSON.
impl Display for Status {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// As in JSON.
impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            ran,
            skipped,
            deferred,
            failed,
            graceful,
            ..
        } = *self;
        write!(
            f,
            "ran:{ran} skipped:{skipped} deferred:{deferred} failed:{failed} graceful:{graceful}"
        )?;
        let rare = [
            ("blocked", self.blocked),
            ("disabled", self.disabled),
            ("paused", self.paused),
            ("unpublished", self.unpublished),
            ("stalled", self.stalled),
            ("lost", self.lost),
        ];
        rare.iter()
            .filter(|(_, count)| *count != 0)
            .try_for_each(|(word, count)| write!(f, " {word}:{count}"))
    }
}

impl Display for Due {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced => f.write_str("--force"),
            Self::Reboot => f.write_str("it is `@reboot`"),
            Self::EveryTick => f.write_str("it runs on every tick"),
            Self::NeverSucceeded => f.write_str("no success is on record"),
            Self::LastRunFailed => f.write_str("its last run did not succeed"),
            Self::Firing(slot) => write!(f, "it fired at {slot}"),
            Self::Stale { age } => write!(f, "its data is {} old", approximate(*age)),
            Self::Future { ahead_by } => write!(
                f,
                "its last success is dated {} ahead",
                approximate(*ahead_by)
            ),
            Self::Key { key, fault } => {
                let fault = match fault {
                    Fault::Missing => "is missing",
                    Fault::Unreadable => "holds no `fetchedAt` or timestamp",
                    Fault::Future => "holds a time in the future",
                    Fault::OlderThanClock => "is older than the data",
                    Fault::NotAdvanced => "did not advance",
                    Fault::FromFailedRun => "was written by a run that did not succeed",
                };
                write!(f, "key `{key}` {fault}")
            }
        }
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeftOut(LeftOut::Config) => f.write_str("`enabled = false`"),
            Self::LeftOut(LeftOut::Skip) => f.write_str("named by --skip or BUNDLE_SKIP"),
            Self::LeftOut(LeftOut::Only) => f.write_str("not named by --only"),
            Self::LeftOut(LeftOut::Reboot) => f.write_str(
                "`@reboot` runs as `bundle watch` starts; to run it now, name it with --only and add --force",
            ),
            Self::LeftOut(LeftOut::Taken) => f.write_str("another tick has it"),
            Self::LeftOut(LeftOut::Running) => f.write_str("another tick is running it"),
            Self::Unfit(why) => f.write_str(why),
            Self::Lost(why) => write!(f, "what it owed is lost: {why}"),
            Self::NotDue {
                fault: Some(fault), ..
            } => write!(f, "{fault}, and it waits for its next firing"),
            Self::NotDue { age: Some(age), .. } => write!(f, "not due, {} old", approximate(*age)),
            Self::NotDue { .. } => f.write_str("no firing is owed"),
            Self::Blocked {
                dependency, status, ..
            } => {
                write!(f, "it depends on `{dependency}`")?;
                match status {
                    Status::Disabled => {
                        f.write_str(", which is not fresh and was left out of this tick")
                    }
                    Status::Skipped => f.write_str(", which failed, lost a firing or lacks its data"),
                    _ => write!(f, " ({status})"),
                }
            }
            Self::Awaits(other) => write!(f, "it goes after `{other}`, which jitter holds back"),
            Self::Beside(other) => write!(f, "it goes after `{other}`, which another tick is running"),
            Self::Held(obstacle) => obstacle.fmt(f),
            Self::Ran(run) => run.fmt(f),
        }
    }
}

impl Display for Run {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let took = approximate(self.took);
        match &self.how {
            Exited::Code(code) => write!(f, "exit {code} after {took}"),
            Exited::Signalled(number) => write!(f, "killed by {} after {took}", signal(*number)),
            Exited::TimedOut => write!(f, "timed out, and was ended after {took}"),
            Exited::LeftoversTimedOut => write!(
                f,
                "exited, but left processes that timed out after {took}; \
                 set `leftovers = \"kill\"` if they may be ended"
            ),
            Exited::Stopped(number) => write!(f, "stopped by {} after {took}", signal(*number)),
            Exited::NeverStarted(cause) => f.write_str(cause),
        }?;
        if self.how.status() == Status::Ran || self.last_words.is_empty() {
            return Ok(());
        }
        write!(f, ": {}", self.last_words)
    }
}
