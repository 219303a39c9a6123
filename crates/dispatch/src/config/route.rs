//! One route: its own settings over the file's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Schedule, Window, Zone};
use timewindow_cli::Policy;
use timewindow_config::{Checked, Headers, OneOrMany, Place, Table};
use timewindow_http::{HeaderName, Method, header};
use timewindow_output::secrets;
use timewindow_report::PingUrl;
use timewindow_runner::{Spec, Timetable};
use uuid::Uuid;

use super::mirror::{self, Mirror};
use super::path::RoutePath;

pub(crate) const SLOT: HeaderName = HeaderName::from_static("x-cron-slot");
pub(crate) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The headers that a config may not set.
const OWN_HEADERS: [HeaderName; 5] = [
    header::AUTHORIZATION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    SLOT,
    IDEMPOTENCY_KEY,
];

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

const YEAR: Duration = Duration::from_hours(366 * 24);

/// A route, with every default filled in.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) spec: Arc<Spec>,
    identity: String,
    pub(crate) path: RoutePath,
    pub(crate) method: Method,
    /// Only its own.
    pub(crate) headers: Headers,
    pub(crate) expect_body: Option<String>,
    pub(super) ping_url: Option<PingUrl>,
}

impl Route {
    /// What identifies it in reports and in the state: its path without secrets, and under
    /// `separate` its schedule.
    pub(crate) fn name(&self) -> &str {
        &self.spec.name
    }

    /// Its name, with any secret left in.
    pub(super) fn identity(&self) -> &str {
        &self.identity
    }

    /// Apps store these, so the recipe must not change.
    pub(crate) fn idempotency_key(&self, slot: Timestamp) -> Uuid {
        digest(&format!("{} {slot}", self.identity))
    }

    /// The schedule that fires at `slot`, or else did so last. Of several it is the rarest, since
    /// the others have more chances to be seen.
    pub(crate) fn schedule_at(&self, slot: Timestamp) -> Option<&Schedule> {
        match self.spec.timetable.schedules() {
            [only] => Some(only),
            several => {
                let last = |schedule: &Schedule| schedule.last_at_or_before(slot);
                let latest = several.iter().map(last).max()?;
                let fired = several.iter().filter(|schedule| last(schedule) == latest);
                fired.min_by_key(|schedule| schedule.count(Window::ending_at(slot, YEAR)))
            }
        }
    }
}

/// Adds a fingerprint to the names of routes that differ only in a secret. Numbering them would hand
/// one's record to another when the list is edited.
pub(super) fn tell_apart(routes: &mut [Route]) {
    let mut bearers = HashMap::<String, usize>::new();
    for route in routes
        .iter()
        .filter(|route| route.name().contains(secrets::MASK))
    {
        *bearers.entry(route.name().to_owned()).or_default() += 1;
    }
    for route in routes {
        if bearers.get(route.name()).is_some_and(|&count| 1 < count) {
            let (fingerprint, ..) = digest(route.path.written()).as_fields();
            let end = route.path.masked().len();
            Arc::make_mut(&mut route.spec)
                .name
                .insert_str(end, &format!("#{fingerprint:08x}"));
        }
    }
}

fn digest(text: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes())
}

/// A route, and what the checks across routes need to know of how it was written.
pub(super) struct Draft {
    pub(super) route: Route,
    pub(super) place: Place,
    /// Whether it or the file chose a `catch_up`.
    pub(super) has_catch_up: bool,
}

/// What a route takes from the rest of the file.
pub(super) struct Defaults<'a> {
    pub(super) settings: &'a Settings,
    pub(super) mirror: Option<&'a Mirror>,
    pub(super) now: Timestamp,
}

/// The keys that the file and each route both take.
pub(super) struct Settings {
    timezone: Checked<Option<Zone>>,
    method: Checked<Option<Method>>,
    timeout: Checked<Option<Duration>>,
    expect_body: Checked<Option<String>>,
    pub(super) policy: Checked<Policy>,
    pub(super) headers: Checked<Headers>,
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
        Self {
            timezone: table
                .get("timezone", "The zone that schedules are in. Default: UTC.")
                .optional(),
            method: table
                .choice("method", "The HTTP method. Default: GET.", &methods)
                .optional(),
            timeout: table
                .get(
                    "timeout",
                    "How long a call may take, its retries included. Default: 120s.",
                )
                .positive()
                .optional(),
            expect_body: table
                .get(
                    "expect_body",
                    "Text that the body of a 2xx answer must contain for the call to succeed.",
                )
                .optional(),
            policy: Policy::read(table),
            headers: table
                .get("headers", "More headers to send. Values may hold ${VAR}.")
                .try_map(refuse_own_headers)
                .or(Headers::default()),
        }
    }
}

impl Draft {
    /// One route, or under `separate` one for each schedule.
    pub(super) fn read(path: &str, entry: &mut Table, defaults: &Defaults) -> Checked<Vec<Self>> {
        let place = entry.place();
        let path = RoutePath::parse(path).map_err(|error| place.report_error(error));
        let written = entry.get(
            "schedule",
            "When it fires: a cron expression, or a list of them.",
        );
        let separate = entry
            .get("separate", "Makes each schedule a route of its own, called even when another fires at the same time.")
            .or(false);
        let (own, file) = (Settings::read(entry), defaults.settings);
        let ping_url = PingUrl::read(entry);
        let second_chance = mirror::SecondChance::read(entry);

        let zone = inherit(&own.timezone, &file.timezone).map(Option::unwrap_or_default);
        let schedules = written
            .and_then(|written, place| {
                parse_schedules(written, &zone.clone().unwrap_or_default(), place)
            })
            .required("add one, such as `schedule = \"*/5 * * * *\"`");
        let path = path?;
        let mirrored = defaults.mirror.map_or(Ok(Vec::new()), |mirror| {
            mirror.schedules(path.written(), &place)
        });
        let (schedules, mirrored) = (zone.and(schedules)?, mirrored?);
        let draft = |suffix: &str, timetable| {
            let mut draft = Self::new(&path, suffix, timetable, &own, &place, defaults)?;
            draft.route.ping_url = ping_url.clone()?;
            second_chance.apply(&mut draft.route.spec, defaults.now)?;
            Ok(draft)
        };
        if !separate? {
            return Ok(vec![draft("", Timetable::new(schedules, mirrored))?]);
        }
        let shares = mirror::share_out(mirrored, &schedules, &place)?;
        let each = schedules
            .into_iter()
            .zip(shares)
            .map(|(schedule, mirrored)| {
                draft(
                    &format!(" ({schedule})"),
                    Timetable::new(vec![schedule], mirrored),
                )
            });
        each.collect()
    }

    fn new(
        path: &RoutePath,
        suffix: &str,
        timetable: Timetable,
        own: &Settings,
        place: &Place,
        defaults: &Defaults,
    ) -> Checked<Self> {
        let file = defaults.settings;
        if !timetable.is_sub_daily() {
            refuse_drift(&timetable, place, defaults.now)?;
        }
        let (policy, shared) = (own.policy.clone()?, file.policy.clone()?);
        let timeout = inherit(&own.timeout, &file.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
        let spec = Spec::new(format!("{}{suffix}", path.masked()), timetable, timeout);
        let route = Route {
            spec: Arc::new(policy.apply(&shared, spec)),
            identity: format!("{}{suffix}", path.written()),
            path: path.clone(),
            method: inherit(&own.method, &file.method)?.unwrap_or_default(),
            headers: own.headers.clone()?,
            expect_body: inherit(&own.expect_body, &file.expect_body)?,
            ping_url: None,
        };
        Ok(Self {
            route,
            place: place.clone(),
            has_catch_up: policy.catch_up.or(shared.catch_up).is_some(),
        })
    }
}

fn inherit<T: Clone>(own: &Checked<Option<T>>, file: &Checked<Option<T>>) -> Checked<Option<T>> {
    own.clone()?
        .map_or_else(|| file.clone(), |value| Ok(Some(value)))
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
