//! `dispatch simulate`: tick times through the real planner, with every call succeeding at once.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use timewindow::{Window, duration, timestamp};
use timewindow_cli::Failure;
use timewindow_output::console::{self, Grid, Line, Tone};
use timewindow_output::text::counted;
use timewindow_report::Exit;
use timewindow_runner::{Controls, Ending, Plan, Record, Tick};

use crate::args::SimulateArgs;
use crate::config::{Config, Route};

/// The timeline's width.
const COLUMNS: usize = 42;

/// A call's bar, by the delay that it is under.
const BARS: [(char, Duration); 4] = [
    ('▁', Duration::from_mins(10)),
    ('▃', Duration::from_hours(1)),
    ('▅', Duration::from_hours(4)),
    ('█', Duration::MAX),
];

pub(crate) fn run(config: &Config, args: &SimulateArgs) -> Result<Exit, Failure> {
    let (mut ticks, span) = args.ticks.times()?;
    let specs = config.specs();
    for now in &mut ticks {
        *now = Tick::awaited_slot(&specs, *now).unwrap_or(*now);
    }
    let span = Window::new(span.since(), *ticks.last().unwrap_or(&span.until()));
    let routes = Vec::from_iter(
        config
            .routes
            .iter()
            .map(|route| Replay::of(route, &ticks, span, config.tick)),
    );

    let (from, until) = (span.since(), span.until());
    let total = |count: fn(&Replay) -> u64| routes.iter().map(count).sum::<u64>();
    let summary = Tone::Strong.line(format_args!(
        "{} from {from:.0} to {until:.0}: {}, {}, {} mirrored, {} expired",
        counted(ticks.len(), "tick"),
        counted(total(|route| route.firings), "firing"),
        counted(total(|route| route.calls), "call"),
        total(|route| route.mirrored),
        total(|route| route.expired),
    ));
    if console::wants_json() {
        console::say(summary);
        console::json(&Document {
            ticks: ticks.len(),
            from,
            until,
            routes,
        });
    } else {
        let timeline = format!("timeline of {}", duration::approximate(span.length()));
        let mut grid = Grid::new(&[
            "route",
            "firings",
            "calls",
            "expired",
            "worst delay",
            &timeline,
        ]);
        routes.iter().for_each(|route| grid.push(route.cells()));
        let key = Tone::Dim
            .line("delay: ▁ under 10m  ▃ under 1h  ▅ under 4h  █ longer   x expired   · mirrored");
        console::say_all(grid.into_lines().chain([key, summary]));
    }
    Ok(Exit::Done)
}

#[derive(Serialize)]
struct Document<'a> {
    ticks: usize,
    from: Timestamp,
    until: Timestamp,
    routes: Vec<Replay<'a>>,
}

/// What the ticks did to one route. The first only sets its cursor.
#[derive(Serialize)]
struct Replay<'a> {
    route: &'a str,
    /// How many its schedule asked for.
    firings: u64,
    calls: u64,
    delivered: u64,
    mirrored: u64,
    expired: u64,
    /// The longest from a firing to the call that covered it.
    #[serde(rename = "worst_delay_ms", serialize_with = "milliseconds")]
    worst_delay: Option<Duration>,
    #[serde(skip)]
    timeline: [Mark; COLUMNS],
}

/// The worst thing that the ticks in a column did.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Nothing,
    Mirrored,
    Called(Duration),
    Expired,
}

impl<'a> Replay<'a> {
    fn of(route: &'a Route, ticks: &[Timestamp], span: Window, period: Duration) -> Self {
        let mut replay = Self {
            route: route.name(),
            firings: 0,
            calls: 0,
            delivered: 0,
            mirrored: 0,
            expired: 0,
            worst_delay: None,
            timeline: [Mark::Nothing; COLUMNS],
        };
        let (mut record, mut due) = (Record::new(span.since()), Some(Timestamp::MIN));
        for &now in ticks {
            // Most ticks have nothing for most routes.
            if due.is_none_or(|due| now < due) {
                continue;
            }
            due = route.spec.next_due(now);
            let tick = Tick::at(now, period);
            let mut plan = Plan::new(&route.spec, Some(record), &Controls::default(), &tick);
            let oldest = route.spec.timetable.first_own(plan.window);
            while let Some(attempt) = plan.next_attempt() {
                plan.imagine(attempt, Ending::done(), Duration::ZERO);
                replay.calls += 1;
            }
            let tally = plan.tally();
            let called = oldest.filter(|_| tally.delivered != 0);
            let delay = called.map(|oldest| timestamp::age(oldest, now));
            replay.delivered += tally.delivered;
            replay.mirrored += tally.mirrored;
            replay.expired += tally.expired;
            replay.worst_delay = replay.worst_delay.max(delay);

            let mark = match delay {
                _ if tally.expired != 0 => Mark::Expired,
                Some(delay) => Mark::Called(delay),
                None if tally.mirrored != 0 => Mark::Mirrored,
                None => Mark::Nothing,
            };
            let along = timestamp::age(span.since(), now).div_duration_f64(span.length());
            let column = &mut replay.timeline[((along * COLUMNS as f64) as usize).min(COLUMNS - 1)];
            *column = mark.max(*column);
            record = plan.into_record();
        }
        // One that jitter still holds back at the last tick has no fate yet.
        let asked = (route.spec.timetable).count(span.split_at(record.cursor).0);
        replay.firings = asked.own + asked.mirrored;
        replay
    }

    fn cells(&self) -> [Line; 6] {
        let draw = |mark: &Mark| match *mark {
            Mark::Nothing => ' ',
            Mark::Mirrored => '·',
            Mark::Called(delay) => BARS
                .iter()
                .find(|(_, under)| delay < *under)
                .map_or('█', |(bar, _)| *bar),
            Mark::Expired => 'x',
        };
        let tone = match (self.expired, self.calls) {
            (0, 0) => Tone::Dim,
            (0, _) => Tone::Active,
            _ => Tone::Warn,
        };
        [
            self.route.into(),
            format!("{:>7}", self.firings).into(),
            format!("{:>5}", self.calls).into(),
            format!("{:>7}", self.expired).into(),
            format!(
                "{:>11}",
                self.worst_delay
                    .map_or("-".to_owned(), duration::approximate)
            )
            .into(),
            tone.line(String::from_iter(self.timeline.iter().map(draw)).trim_end()),
        ]
    }
}

fn milliseconds<S: Serializer>(delay: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    delay
        .map(|delay| u64::try_from(delay.as_millis()).unwrap_or(u64::MAX))
        .serialize(serializer)
}
