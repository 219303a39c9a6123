//! `dispatch check`: a valid config, read back in English.

mod probe;

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{Schedule, duration};
use timewindow_cli::Failure;
use timewindow_config::{Loaded, Problem};
use timewindow_output::console::{self, Line, Tone};
use timewindow_output::text::counted;
use timewindow_report::Exit;
use timewindow_runner::store::Location;

use self::probe::Probe;
use crate::config::{Config, Origin, Route};

const FIRINGS_SHOWN: usize = 3;

pub(crate) async fn run(
    Loaded { config, notes }: &Loaded<Config>,
    probe: bool,
) -> Result<Exit, Failure> {
    let now = Timestamp::now();
    let routes = Vec::from_iter(config.routes.iter().map(|route| Summary::of(route, now)));
    let mirrored = routes
        .iter()
        .filter(|route| route.mirrored == Mirrored::All)
        .count();
    // A check needs no variable, so either may be unknown.
    let origin = config.origin().ok().flatten();
    let state_file = match config.common.state.locate() {
        Ok(Location::File(path)) => Some(path.display().to_string()),
        _ => None,
    };
    notes.print();
    let probes = if probe {
        probe::all(config).await?
    } else {
        Vec::new()
    };
    let failed = probes.iter().filter(|probe| !probe.is_ok()).count();
    let verdict = match failed {
        0 => Tone::Good.line("ok").plain(format_args!(
            ": {}, of which {mirrored} left to Vercel",
            counted(routes.len(), "route")
        )),
        _ => Tone::Bad.line("failed").plain(format_args!(
            ": the config is valid, but calls would not get through to {}",
            counted(failed, "origin")
        )),
    };
    if console::wants_json() {
        console::say(verdict);
        console::json(&Document {
            ok: failed == 0,
            problems: notes.as_slice(),
            origin,
            state_file,
            routes,
            probes,
        });
    } else {
        let origin = origin.map(|origin| format!("calls go to {}", origin.describe()).into());
        console::say_all(
            routes
                .iter()
                .flat_map(Summary::lines)
                .chain(origin)
                .chain(probes.iter().map(Probe::line))
                .chain([verdict]),
        );
    }
    Ok(Exit::from_success(failed == 0))
}

#[derive(Serialize)]
struct Document<'a> {
    ok: bool,
    problems: &'a [Problem],
    #[serde(flatten)]
    origin: Option<Origin>,
    state_file: Option<String>,
    routes: Vec<Summary<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    probes: Vec<Probe>,
}

#[derive(Serialize)]
struct Summary<'a> {
    route: &'a str,
    enabled: bool,
    /// That of its `url`, as written.
    origin: Option<&'a str>,
    method: String,
    auth: &'static str,
    expect_status: Option<Vec<String>>,
    jitter: String,
    schedules: Vec<String>,
    description: String,
    next: Vec<Timestamp>,
    mirrored: Mirrored,
    /// How long after its slot a firing of Vercel's is sent again.
    second_chance: Option<String>,
    catch_up: timewindow_runner::CatchUp,
    cap: String,
    attempts: u32,
    timeout: String,
}

/// How many of a route's firings Vercel makes.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Mirrored {
    None,
    Some,
    All,
}

impl<'a> Summary<'a> {
    fn of(route: &'a Route, now: Timestamp) -> Self {
        let (spec, timetable) = (&route.spec, &route.spec.timetable);
        let schedules = || timetable.schedules().iter();
        let firings =
            std::iter::successors(timetable.next_after(now), |&at| timetable.next_after(at));
        Self {
            route: route.name(),
            enabled: spec.enabled,
            origin: route.own_url().map(|url| url.written_origin()),
            method: route.message.method().to_string(),
            auth: route.auth_name(),
            expect_status: (route.expect_status.as_ref())
                .map(|listed| listed.iter().map(ToString::to_string).collect()),
            jitter: duration::format(spec.jitter.max()),
            schedules: schedules().map(Schedule::to_string).collect(),
            description: Vec::from_iter(schedules().map(Schedule::describe)).join("; "),
            next: firings.take(FIRINGS_SHOWN).collect(),
            mirrored: match timetable.mirror() {
                [] => Mirrored::None,
                _ if timetable.is_wholly_mirrored(now) => Mirrored::All,
                _ => Mirrored::Some,
            },
            second_chance: (!spec.delay.is_zero()).then(|| duration::format(spec.delay)),
            catch_up: spec.catch_up,
            cap: duration::format(spec.longest_delay()),
            attempts: spec.attempts.get(),
            timeout: duration::format(spec.timeout),
        }
    }

    fn lines(&self) -> [Line; 3] {
        let Self {
            method,
            cap,
            timeout,
            ..
        } = self;
        let when_late = match self.catch_up {
            timewindow_runner::CatchUp::Once => format!("one call catches up the last {cap}"),
            timewindow_runner::CatchUp::Each => format!("catches up each firing of the last {cap}"),
            timewindow_runner::CatchUp::None => "never caught up".to_owned(),
        };
        let unusual = [
            self.origin.map(|origin| format!(" {origin}")),
            (self.origin.is_some() || self.auth != "bearer")
                .then(|| format!(", auth {}", self.auth)),
            (self.expect_status.as_ref())
                .map(|listed| format!(", expects {}", listed.join(" or "))),
            (self.jitter != duration::format(Duration::ZERO))
                .then(|| format!(", jitter {}", self.jitter)),
        ];
        let unusual = String::from_iter(unusual.into_iter().flatten());
        let ours = format!(
            "{method}{unusual}, timeout {timeout}, {}; {when_late}",
            counted(self.attempts, "attempt")
        );
        let who = match (self.mirrored, &self.second_chance) {
            _ if !self.enabled => "switched off".to_owned(),
            (_, Some(delay)) => {
                format!("Vercel fires it, and dispatch again {delay} later: {ours}")
            }
            (Mirrored::None, _) => ours,
            (Mirrored::Some, _) => ours + "; Vercel's own firings are left to it",
            (Mirrored::All, _) => "Vercel fires it, so dispatch never does".to_owned(),
        };
        let next = Vec::from_iter(self.next.iter().map(Timestamp::to_string)).join(", ");
        [
            Tone::Strong
                .line(self.route)
                .plain(format_args!("  {}", self.description)),
            Tone::Dim.line(format_args!("    next {next}")),
            Tone::Dim.line(format_args!("    {who}")),
        ]
    }
}
