//! One route: its own settings over the file's.

use std::num::NonZero;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Schedule, Zone};
use timewindow_cli::config::{Checked, Headers, OneOrMany, Place, Table};
use timewindow_http::Method;

use super::{Mirror, RoutePath};
use crate::call::OWN_HEADERS;
use crate::plan::{Policy, Rules, Timetable};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// A route, with every default filled in.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) path: RoutePath,
    pub(crate) rules: Rules,
    pub(crate) method: Method,
    pub(crate) timeout: Duration,
    /// Only its own.
    pub(crate) headers: Headers,
    pub(crate) expect_body: Option<String>,
}

impl Route {
    /// What identifies it in reports, in the state and in its `Idempotency-Key`.
    pub(crate) fn name(&self) -> &str {
        self.path.as_str()
    }
}

/// A route, and what the checks across routes need to know of how it was written.
pub(super) struct Draft {
    pub(super) route: Route,
    pub(super) place: Place,
    /// Whether it or the file chose a `catch_up`.
    pub(super) has_catch_up: bool,
    /// Whether it has a `cap` of its own.
    pub(super) has_cap: bool,
}

/// What a route takes from the rest of the file.
pub(super) struct Defaults<'a> {
    pub(super) settings: &'a Settings,
    pub(super) mirror: Option<&'a Mirror>,
    pub(super) tick: Duration,
    pub(super) now: Timestamp,
}

/// The keys that the file and each route both take.
pub(super) struct Settings {
    timezone: Checked<Option<Zone>>,
    method: Checked<Option<Method>>,
    timeout: Checked<Option<Duration>>,
    expect_body: Checked<Option<String>>,
    attempts: Checked<Option<NonZero<u32>>>,
    catch_up: Checked<Option<Choice>>,
    pub(super) cap: Checked<Option<(Duration, Place)>>,
    pub(super) headers: Checked<Headers>,
}

#[derive(Clone, Copy)]
enum Choice {
    Always(Policy),
    SubDaily,
}

impl Settings {
    pub(super) fn read(table: &mut Table) -> Self {
        let methods = [
            ("GET", Method::GET),
            ("POST", Method::POST),
            ("PUT", Method::PUT),
            ("PATCH", Method::PATCH),
            ("DELETE", Method::DELETE),
            ("HEAD", Method::HEAD),
        ];
        let policies = [
            ("once", Choice::Always(Policy::Once)),
            ("each", Choice::Always(Policy::Each)),
            ("none", Choice::Always(Policy::None)),
            ("sub-daily", Choice::SubDaily),
        ];
        Self {
            timezone: table.get("timezone", "The zone that schedules are in. Default: UTC.").optional(),
            method: table.choice("method", "The HTTP method. Default: GET.", &methods).optional(),
            timeout: table
                .get("timeout", "How long a call may take, its retries included. Default: 120s.")
                .positive()
                .optional(),
            expect_body: table
                .get("expect_body", "Text that the body of a 2xx answer must contain for the call to succeed.")
                .optional(),
            attempts: table
                .get("attempts", "How many calls that may have done work one slot gets. Default: 3 if sub-daily, else 1.")
                .optional(),
            catch_up: table
                .choice("catch_up", "What becomes of the firings that a late tick finds. Default: once.", &policies)
                .optional(),
            cap: table
                .get("cap", "Firings older than this expire. Default: 24h, or the route's longest gap if longer.")
                .positive()
                .and_then(|cap, place| Ok((cap, place.clone())))
                .optional(),
            headers: table
                .get("headers", "More headers to send. Values may hold ${VAR}.")
                .try_map(refuse_own_headers)
                .or(Headers::default()),
        }
    }
}

impl Draft {
    pub(super) fn read(path: &str, entry: &mut Table, defaults: &Defaults) -> Checked<Self> {
        let place = entry.place();
        let written = entry.get(
            "schedule",
            "When it fires: a cron expression, or a list of them.",
        );
        let (own, file) = (Settings::read(entry), defaults.settings);

        let path = RoutePath::parse(path).map_err(|error| place.report_error(error));
        let zone = inherit(own.timezone, &file.timezone).map(Option::unwrap_or_default);
        let schedules = written
            .and_then(|written, place| {
                parse_schedules(written, &zone.clone().unwrap_or_default(), place)
            })
            .required("add one, such as `schedule = \"*/5 * * * *\"`");
        let path = path?;
        let mirror = defaults.mirror.map_or(Ok(Vec::new()), |mirror| {
            mirror.schedules(path.as_str(), &place)
        });
        let timetable = Timetable::new(zone.and(schedules)?, mirror?);
        let sub_daily = timetable.is_sub_daily();
        if !sub_daily {
            refuse_drift(&timetable, &place, defaults.now)?;
        }

        let catch_up = inherit(own.catch_up, &file.catch_up)?;
        let has_cap = matches!(own.cap, Ok(Some(_)));
        let cap = inherit(own.cap, &file.cap)?.map(|(cap, _)| cap);
        let default_attempts = if sub_daily { 3 } else { 1 };
        let rules = Rules {
            policy: match catch_up {
                Some(Choice::Always(policy)) => policy,
                Some(Choice::SubDaily) if !sub_daily => Policy::None,
                Some(Choice::SubDaily) | None => Policy::Once,
            },
            tick: defaults.tick,
            cap,
            attempts: inherit(own.attempts, &file.attempts)?.map_or(default_attempts, NonZero::get),
            timetable,
        };
        let route = Route {
            path,
            rules,
            method: inherit(own.method, &file.method)?.unwrap_or_default(),
            timeout: inherit(own.timeout, &file.timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            headers: own.headers?,
            expect_body: inherit(own.expect_body, &file.expect_body)?,
        };
        Ok(Self {
            route,
            place,
            has_catch_up: catch_up.is_some(),
            has_cap,
        })
    }
}

fn inherit<T: Clone>(own: Checked<Option<T>>, file: &Checked<Option<T>>) -> Checked<Option<T>> {
    own?.map_or_else(|| file.clone(), |value| Ok(Some(value)))
}

fn parse_schedules(
    written: OneOrMany<(String, Place)>,
    zone: &Zone,
    place: &Place,
) -> Checked<Vec<Schedule>> {
    /// Each is compared with each other one.
    const MOST: usize = 100;
    if !(1..=MOST).contains(&written.0.len()) {
        let cause = format_args!("this route has {} schedules", written.0.len());
        return Err(place.report(cause, format_args!("give it from 1 to {MOST}")));
    }
    let parse = |(expression, place): (String, Place)| {
        let schedule =
            Schedule::parse(&expression, zone).map_err(|error| place.report_error(error))?;
        schedule
            .uneven_steps()
            .iter()
            .for_each(|step| place.note(step));
        Ok(schedule)
    };
    // Listed first, so that a bad one does not hide the next.
    Vec::from_iter(written.0.into_iter().map(parse))
        .into_iter()
        .collect()
}

fn refuse_drift(timetable: &Timetable, place: &Place, now: Timestamp) -> Checked<()> {
    let Some(at) = timetable.stray_mirror_firing(now) else {
        return Ok(());
    };
    let theirs = Vec::from_iter(timetable.mirror().iter().map(Schedule::to_string)).join("`, `");
    Err(place.report(
        format_args!("the mirror fires this route at a different time (`{theirs}`, as at {at}), so it would run twice"),
        "give it the same schedule and zone in both files, or remove it from one",
    ))
}

fn refuse_own_headers(headers: Headers) -> Result<Headers, String> {
    let taken = headers
        .names()
        .find(|name| OWN_HEADERS.contains(name))
        .cloned();
    taken.map_or(Ok(headers), |name| {
        Err(format!(
            "dispatch sets the header `{name}` itself; remove it"
        ))
    })
}
