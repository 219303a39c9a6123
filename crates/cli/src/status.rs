//! `status` for people: one table of job views, then a line for each thing that needs saying.

use jiff::Timestamp;
use timewindow::duration::approximate;
use timewindow::timestamp;
use timewindow_output::console::{Grid, Line, Tone};
use timewindow_output::text::counted;
use timewindow_runner::{Health, JobView, Outcome};

/// `at`, as seen from `now`.
pub fn relative(at: Timestamp, now: Timestamp) -> String {
    if now < at {
        format!("in {}", approximate(timestamp::age(now, at)))
    } else {
        format!("{} ago", approximate(timestamp::age(at, now)))
    }
}

/// The table of `views`, whose jobs are called `noun`s, and their remarks. `remedy` gives what to do
/// about a job's lost firings.
pub fn lines(
    noun: &str,
    views: &[JobView],
    now: Timestamp,
    remedy: impl Fn(&str) -> String,
) -> Vec<Line> {
    let mut grid = Grid::new(&[noun, "status", "recent", "last success", "next"]);
    let when = |at: Option<Timestamp>| {
        at.map_or_else(|| Tone::Dim.line("-"), |at| relative(at, now).into())
    };
    for view in views {
        grid.push([
            view.name.as_str().into(),
            tone(view.health).line(view.health),
            view.recent
                .iter()
                .map(|&outcome| mark(outcome))
                .fold(Line::default(), Line::join),
            when(view.last_success),
            when(view.next),
        ]);
    }
    let remarks = views.iter().flat_map(|view| {
        let name = || Tone::Strong.line(&view.name).plain(": ");
        remarks(view, now, &remedy).map(move |remark| name().plain(remark))
    });
    grid.into_lines().chain(remarks).collect()
}

/// When a tick last arrived at `place`.
pub fn last_tick(at: Option<Timestamp>, now: Timestamp, place: &str) -> Line {
    match at {
        Some(at) => format!(
            "last tick {}, at {at:.0}, {place}",
            relative(at.min(now), now)
        )
        .into(),
        None => Tone::Bad.line(format_args!("no tick has been recorded {place}")),
    }
}

fn remarks(
    view: &JobView,
    now: Timestamp,
    remedy: impl Fn(&str) -> String,
) -> impl Iterator<Item = String> {
    let running = view.running_since.map(|at| {
        format!(
            "started {}: it is running, or its runner was killed",
            relative(at, now)
        )
    });
    let owed = view
        .waiting_since
        .filter(|_| view.owed != 0 && view.health != Health::Due);
    let owed = owed.map(|at| {
        format!(
            "owes {}, from {}",
            counted(view.owed, "firing"),
            relative(at, now)
        )
    });
    let error = view
        .last_error
        .as_ref()
        .map(|error| format!("last error, {}: {}", relative(error.at, now), error.message));
    let pause = view.pause.as_ref().map(|pause| {
        let until = pause
            .until
            .map(|until| format!(", until {until:.0}"))
            .unwrap_or_default();
        let reason = pause
            .reason
            .as_ref()
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        format!("paused {}{until}{reason}", relative(pause.since, now))
    });
    let lost = view.lost_slot.map(|slot| {
        format!(
            "lost {} up to {slot}; {}",
            counted(view.lost, "firing"),
            remedy(&view.name)
        )
    });
    [running, owed, error, pause, lost].into_iter().flatten()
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

/// One character that reads without its colour.
fn mark(outcome: Outcome) -> Line {
    match outcome {
        Outcome::Ok => Tone::Good.line('✓'),
        Outcome::Running => Tone::Active.line('▶'),
        Outcome::Failed | Outcome::TimedOut | Outcome::Interrupted => Tone::Bad.line('✗'),
        Outcome::Expired | Outcome::Missed => Tone::Warn.line('!'),
        Outcome::Uncertain => Tone::Warn.line('?'),
        Outcome::Mirrored | Outcome::Paused | Outcome::Skipped | Outcome::Dismissed => {
            Tone::Dim.line('·')
        }
    }
}
