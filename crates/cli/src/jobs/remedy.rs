//! What to type next: the command that deals with a red line, ready to paste.

use timewindow_output::{env, secrets};
use timewindow_runner::scheduler::Turn;
use timewindow_runner::{Job, Obstacle, Pause};

use super::Jobs;

impl Jobs<'_> {
    /// The command line that does `verb`, to `job` if there is one, under this config and state.
    pub fn command_line(&self, verb: &str, job: Option<&str>) -> String {
        let quote = |word| {
            let word = secrets::redact(word);
            shlex::try_quote(&word).unwrap_or_default().into_owned()
        };
        let flags = self.common.flags.iter();
        let flags = flags.filter_map(|flag| flag.split_once('='));
        let dashes = job.filter(|job| job.starts_with('-')).map(|_| "--".into());
        let words = [self.tool, verb].map(str::to_owned).into_iter();
        let words = words
            .filter(|word| !word.is_empty())
            .chain(flags.map(|(flag, value)| format!("{flag}={}", quote(value))))
            .chain(dashes)
            .chain(job.map(quote));
        Vec::from_iter(words).join(" ")
    }

    /// The command that does `verb` to `job`, in backticks.
    pub fn command(&self, verb: &str, job: &str) -> String {
        format!("`{}`", self.command_line(verb, Some(job)))
    }

    /// What the line for `turn` ends with: what to do about its failure, deferral, pause and losses.
    pub fn remedies<J: Job>(&self, turn: &Turn<J>) -> Vec<String> {
        let (plan, job) = (&turn.plan, turn.plan.spec().name.as_str());
        let shortfall = match (turn.failure(), &turn.obstacle) {
            (Some(_), _) | (_, Some(Obstacle::Backoff(_))) => self.remedy_for_failure(job),
            (None, None | Some(Obstacle::Paused)) => None,
            (None, Some(_)) if self.is_in_action() => Some("run the workflow again".to_owned()),
            (None, Some(_)) => Some(format!("try again with `{}`", self.tick_line())),
        };
        let pause = (plan.pause.as_ref()).map(|pause| {
            format!(
                "{}; {}",
                describe_pause(pause),
                self.remedy_for_pause(Some(job))
            )
        });
        let loss = (!plan.record().lost.is_empty()).then(|| self.remedy_for_loss(job));
        [shortfall, pause, loss].into_iter().flatten().collect()
    }

    /// What to do about the firings that `job` has lost.
    pub fn remedy_for_loss(&self, job: &str) -> String {
        let [retry, dismiss] = ["retry", "dismiss"].map(|verb| self.step(verb, Some(job)));
        format!("make it up with {retry}, or accept the loss with {dismiss}")
    }

    /// How to end the pause of `job`, or of all jobs.
    pub fn remedy_for_pause(&self, job: Option<&str>) -> String {
        format!("end it with {}", self.step("resume", job))
    }

    /// Where to find out why `job` failed. A workflow's own log is all that it has.
    pub fn remedy_for_failure(&self, job: &str) -> Option<String> {
        (!self.is_in_action()).then(|| format!("see {}", self.command("logs", job)))
    }

    /// How to do `verb` from here: a command, or where nobody can type one, an input of the action.
    pub(crate) fn step(&self, verb: &str, job: Option<&str>) -> String {
        if self.is_in_action() {
            format!("the workflow's input `{verb}: {}`", job.unwrap_or("all"))
        } else {
            format!("`{}`", self.command_line(verb, job))
        }
    }

    /// The command line of a tick.
    pub(crate) fn tick_line(&self) -> String {
        self.command_line(self.tick_verb, None)
    }

    pub(crate) fn is_in_action(&self) -> bool {
        self.has_action && env::on_github_actions()
    }
}

/// A pause in words: until when, and why.
pub fn describe_pause(pause: &Pause) -> String {
    let until = (pause.until).map_or_else(|| "resumed".to_owned(), |end| format!("{end:.0}"));
    let reason = pause.reason.as_ref().map(|reason| format!(" ({reason})"));
    format!("paused until {until}{}", reason.unwrap_or_default())
}
