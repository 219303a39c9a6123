//! `status` for people: one table of job views, then what needs saying of each job, and what to type.

use jiff::Timestamp;
use timewindow::duration::approximate;
use timewindow::{CLOCK_SKEW, timestamp};
use timewindow_output::console::{Line, Tone};
use timewindow_output::text::counted;
use timewindow_runner::{Health, JobView, Outcome};

use super::layout::{Table, wrap};
use crate::Jobs;
use crate::jobs::describe_pause;

/// `at`, as seen from `now`.
pub fn relative(at: Timestamp, now: Timestamp) -> String {
    if now < at {
        format!("in {}", approximate(timestamp::age(now, at)))
    } else {
        format!("{} ago", approximate(timestamp::age(at, now)))
    }
}

/// Something to say of a job, and the command that deals with it, if one does.
pub type Remark = (String, Option<String>);

/// The table of `views`, its key, and their remarks. Only a command can be wider than 80 columns:
/// broken, it could not be pasted.
///
/// A tool adds its `own` remarks on the view at each place. If it has any, it is left to them to
/// say why that job is late.
pub fn lines(
    views: &[JobView],
    now: Timestamp,
    jobs: &Jobs,
    own: impl Fn(usize) -> Vec<Remark>,
) -> Vec<Line> {
    let headings = [jobs.noun, "status", "recent", "last success", "next"];
    let mut table = Table::new(&headings);
    let when = |at: Option<Timestamp>| {
        at.map_or_else(|| Tone::Dim.line("-"), |at| relative(at, now).into())
    };
    for view in views {
        let marks = view.recent.iter().map(|&outcome| mark(outcome));
        let cells = [
            tone(view.health).line(view.health),
            marks.fold(Line::default(), |line, (tone, mark)| line.with(tone, mark)),
            when(view.last_success),
            when(view.next),
        ];
        table.push(&view.name, cells, Vec::new());
    }
    let mut lines = table.into_lines();
    if views.iter().any(|view| !view.recent.is_empty()) {
        let key = "newest last: ✓ ok  ✗ failed  ▶ running  ! missed  ? uncertain  · not run";
        lines.push(Tone::Dim.line(key));
    }
    for (place, view) in views.iter().enumerate() {
        let remarks = remarks(view, now, jobs, own(place));
        if !remarks.is_empty() {
            lines.push(Line::default());
            lines.extend(wrap(Tone::Strong, "", &view.name));
            lines.extend(remarks);
        }
    }
    lines.push(Line::default());
    lines
}

/// When a tick last arrived at `place`.
pub(super) fn last_tick(
    at: Option<Timestamp>,
    now: Timestamp,
    place: &str,
    jobs: &Jobs,
) -> Vec<Line> {
    let Some(at) = at else {
        let prose = format!("no tick has been recorded {place}; make one:");
        return [wrap(Tone::Bad, "", &prose), vec![to_type(jobs.tick_line())]].concat();
    };
    let prose = format!("last tick {}, at {at:.0}, {place}", ago(at, now));
    let trouble = clock_trouble(Some(at), now).map(|trouble| wrap(Tone::Warn, "", &trouble));
    [wrap(Tone::Plain, "", &prose), trouble.unwrap_or_default()].concat()
}

/// What to say of a last tick that is dated after `now`.
pub(crate) fn clock_trouble(last_tick: Option<Timestamp>, now: Timestamp) -> Option<String> {
    let ahead = timestamp::age(now, last_tick?);
    (CLOCK_SKEW < ahead).then(|| {
        format!(
            "The last tick is dated {} ahead, so ticks may have stopped. Check both clocks.",
            approximate(ahead)
        )
    })
}

/// [`relative`], for what has happened. It lies ahead only if a clock was wrong.
pub(crate) fn ago(at: Timestamp, now: Timestamp) -> String {
    let is_ahead = CLOCK_SKEW < timestamp::age(now, at);
    relative(if is_ahead { at } else { at.min(now) }, now)
}

/// One character that reads without its colour.
pub(crate) fn mark(outcome: Outcome) -> (Tone, char) {
    match outcome {
        Outcome::Ok => (Tone::Good, '✓'),
        Outcome::Running => (Tone::Active, '▶'),
        Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted => (Tone::Bad, '✗'),
        Outcome::Expired | Outcome::Missed => (Tone::Warn, '!'),
        Outcome::Uncertain => (Tone::Warn, '?'),
        Outcome::Mirrored | Outcome::Paused | Outcome::Skipped | Outcome::Dismissed => {
            (Tone::Dim, '·')
        }
    }
}

fn remarks(view: &JobView, now: Timestamp, jobs: &Jobs, own: Vec<Remark>) -> Vec<Line> {
    let (mut lines, job) = (Vec::new(), Some(view.name.as_str()));
    let mut say = |prose: String, commands: &[String]| {
        lines.extend(wrap(Tone::Plain, "  ", &prose));
        lines.extend(commands.iter().cloned().map(to_type));
    };
    let step = |verb| match jobs.is_in_action() {
        true => jobs.step(verb, job),
        false => jobs.command_line(verb, job),
    };
    if let Some(at) = view.running_since {
        let ago = relative(at, now);
        say(
            format!("started {ago}: it is running, or its runner was killed"),
            &[],
        );
    }
    if let Some(error) = &view.last_error {
        let has_logs = view.health == Health::Failing && !jobs.is_in_action();
        let logs = has_logs.then(|| step("logs"));
        let ago = relative(error.at, now);
        say(
            format!("last error, {ago}: {}", error.message),
            logs.as_slice(),
        );
    }
    if let Some(ahead) = view.ahead.map(approximate) {
        let prose = format!(
            "its cursor is {ahead} ahead of the clock; slots that were run are not repeated"
        );
        say(prose, &[]);
    }
    let is_late = matches!(view.health, Health::Overdue | Health::Stalled);
    let owed = (view.waiting_since).filter(|_| view.owed != 0 && view.health != Health::Due);
    let owed = owed.map(|at| {
        let (owed, ago) = (counted(view.owed, "firing"), relative(at, now));
        match view.expired {
            0 => format!("owes {owed}, from {ago}"),
            expired => format!("owes {owed}, and has {expired} too old to run, from {ago}"),
        }
    });
    match owed {
        owed if is_late && own.is_empty() => {
            let what = owed.as_deref().unwrap_or("its work is late");
            say(
                format!("{what}; see that ticks come, or make one:"),
                &[jobs.tick_line()],
            );
        }
        Some(owed) => say(owed, &[]),
        None => {}
    }
    for (prose, command) in own {
        say(prose, command.as_slice());
    }
    if let Some(paused) = &view.pause {
        let since = relative(paused.since.min(now), now);
        say(
            format!("{}, since {since}", describe_pause(paused)),
            &[step("resume")],
        );
    }
    if let Some(slot) = view.lost_slot {
        let lost = counted(view.lost, "firing");
        let prose = format!("lost {lost} up to {slot}; make it up, or accept the loss:");
        say(prose, &["retry", "dismiss"].map(step));
    }
    lines
}

fn to_type(command: String) -> Line {
    Tone::Active.line(format_args!("  {command}"))
}

fn tone(health: Health) -> Tone {
    match health {
        Health::Failing | Health::Lost | Health::Stalled | Health::Overdue => Tone::Bad,
        Health::Paused => Tone::Warn,
        Health::Due => Tone::Active,
        Health::Ok => Tone::Good,
        Health::New | Health::Mirrored | Health::Disabled => Tone::Dim,
    }
}
