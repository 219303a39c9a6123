//! Reading one route: its own settings over the file's.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Schedule, Zone};
use timewindow_cli::Policy;
use timewindow_config::{Checked, OneOrMany, Place, Table, every, schedule};
use timewindow_report::PingUrl;
use timewindow_runner::{Spec, Timetable};

use super::expect::Expected;
use super::message::Message;
use super::mirror::{self, Mirror};
use super::path::{RoutePath, mask};
use super::route::{Address, Route, digest};
use super::url::RouteUrl;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

const LONGEST_NAME: usize = 200;

/// A route, and what the checks across routes need to know of how it was written.
pub(super) struct Draft {
    /// It has yet to get its `id`, and what it may of the file's message.
    pub(super) route: Route,
    pub(super) place: Place,
    pub(super) id: Option<String>,
    /// Whether Vercel might fire it too, and neither it nor the file chose a `catch_up`.
    pub(super) may_double: bool,
}

/// What a route takes from the rest of the file.
pub(super) struct Defaults<'a> {
    pub(super) settings: &'a Settings,
    pub(super) mirror: Option<&'a Mirror>,
    /// The base URL's origin, if it is known.
    pub(super) base: Option<String>,
    /// Whether there is a base URL, if perhaps with a variable unset.
    pub(super) names_base: bool,
    pub(super) now: Timestamp,
}

/// The keys that the file and each route both take.
pub(super) struct Settings {
    timezone: Checked<Option<Zone>>,
    timeout: Checked<Option<Duration>>,
    enabled: Checked<Option<bool>>,
    expect_status: Checked<Option<Vec<Expected>>>,
    expect_body: Checked<Option<String>>,
    pub(super) url: Checked<Option<RouteUrl>>,
    pub(super) message: Checked<Message>,
    pub(super) policy: Checked<Policy>,
}

impl Settings {
    pub(super) fn read(table: &mut Table) -> Self {
        Self {
            timezone: table
                .get("timezone", "The zone that schedules are in. Default: UTC.")
                .optional(),
            timeout: table
                .get(
                    "timeout",
                    "How long a call may take, its retries included. Default: 120s.",
                )
                .positive()
                .optional(),
            enabled: table
                .get(
                    "enabled",
                    "false switches the route off. It owes nothing for that time.",
                )
                .optional(),
            expect_status: table
                .get(
                    "expect_status",
                    "The statuses that mean success. Default: 2xx.",
                )
                .try_map(|OneOrMany(all)| match all.is_empty() {
                    true => Err("with no status, no call could succeed; list one"),
                    false => Ok(all),
                })
                .optional(),
            expect_body: table
                .get(
                    "expect_body",
                    "Text that the answer's body must contain for the call to succeed.",
                )
                .optional(),
            url: table
                .get(
                    "url",
                    "A whole URL to call. The route's key is then only its name.",
                )
                .try_map(RouteUrl::parse)
                .optional(),
            message: Message::read(table),
            policy: Policy::read(table),
        }
    }
}

impl Draft {
    /// One route, or under `separate` one for each schedule.
    pub(super) fn read(key: &str, entry: &mut Table, defaults: &Defaults) -> Checked<Vec<Self>> {
        let (place, key) = (entry.place(), key.trim());
        let masked = mask(key);
        let written = entry.get(
            "schedule",
            "When it fires: a cron expression, or a list of them.",
        );
        let separate = entry
            .get("separate", "Makes each schedule a route of its own, called even when another fires at the same time.")
            .or(false);
        let id = entry
            .get::<String>(
                "id",
                "A name that outlasts a change of path. Adding one keeps the route's records.",
            )
            .try_map(|id| check_name(&id).map(|()| mask(&id)))
            .optional();
        let (own, file) = (Settings::read(entry), defaults.settings);
        let ping_url = PingUrl::read(entry);
        let second_chance = mirror::SecondChance::read(entry);

        let address = address(key, &own, file, &place);
        let zone = inherit(&own.timezone, &file.timezone).map(Option::unwrap_or_default);
        let schedules = written
            .and_then(|written, place| {
                parse_schedules(written, &zone.clone().unwrap_or_default(), place)
            })
            .required("add one, such as `schedule = \"*/5 * * * *\"`");
        let address = address?;
        let (target, path_on_base) = match &address {
            Address::Path(path) => (Some(String::new()), Some(path.sketch())),
            Address::Url(url) => {
                let (origin, path) = url.locate().unzip();
                if let Some((mirror, path)) = defaults.mirror.zip(path.as_ref())
                    && !defaults.names_base
                    && !mirror.schedules(path, &place)?.is_empty()
                {
                    return Err(place.report(
                        "Vercel calls this path too, and nothing says whether the `url` is on its app",
                        "set `base_url` to the app that Vercel calls, or write `mirror = false`",
                    ));
                }
                // Even a host may be secret.
                let target = origin.as_ref().map(|origin| digest(origin).to_string());
                (target, path.filter(|_| origin == defaults.base))
            }
        };
        let mirrored = match defaults.mirror.zip(path_on_base.as_ref()) {
            Some((mirror, path)) => mirror.schedules(path, &place),
            None => Ok(Vec::new()),
        };
        let (schedules, mirrored) = (zone.and(schedules)?, mirrored?);
        let draft = |suffix: String, timetable: Timetable| {
            if !timetable.is_sub_daily() {
                refuse_drift(&timetable, &place, defaults.now)?;
            }
            let (policy, shared) = (own.policy.clone()?, file.policy.clone()?);
            let timeout = inherit(&own.timeout, &file.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
            let spec = Spec {
                enabled: inherit(&own.enabled, &file.enabled)?.unwrap_or(true),
                target: target.clone(),
                ..Spec::new(format!("{masked}{suffix}"), timetable, timeout)
            };
            let mut spec = Arc::new(policy.apply(&shared, spec));
            second_chance.apply(&mut spec, defaults.now)?;
            Ok(Self {
                id: id.clone()?.map(|id| id + &suffix),
                place: place.clone(),
                may_double: path_on_base.is_some() && policy.catch_up.or(shared.catch_up).is_none(),
                route: Route {
                    spec,
                    key: key.to_owned(),
                    without_id: None,
                    suffix,
                    address: address.clone(),
                    message: own.message.clone()?,
                    expect_status: inherit(&own.expect_status, &file.expect_status)?,
                    expect_body: inherit(&own.expect_body, &file.expect_body)?,
                    ping_url: ping_url.clone()?,
                },
            })
        };
        if !separate? {
            return Ok(vec![draft(
                String::new(),
                Timetable::new(schedules, mirrored),
            )?]);
        }
        let shares = mirror::share_out(mirrored, &schedules, &place)?;
        let each = schedules
            .into_iter()
            .zip(shares)
            .map(|(schedule, mirrored)| {
                draft(
                    format!(" ({schedule})"),
                    Timetable::new(vec![schedule], mirrored),
                )
            });
        each.collect()
    }
}

fn address(key: &str, own: &Settings, file: &Settings, place: &Place) -> Checked<Address> {
    let address = match (own.url.clone()?, file.url.clone()?) {
        (None, None) => RoutePath::parse(key).map(Address::Path),
        // All such routes would call the one URL, and might well succeed.
        (None, Some(_)) if key.starts_with('/') => Err(
            "the file's `url` is called as it is, and not with this path; rename that key to `base_url`, or name the route without a `/`",
        ),
        (Some(url), _) | (None, Some(url)) => check_name(key).map(|()| Address::Url(url)),
    };
    address.map_err(|error| place.report_error(error))
}

fn check_name(name: &str) -> Result<(), &'static str> {
    if !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains(char::is_control) {
        Err("a route's name has 1 to 200 characters, and no control character; choose another")
    } else if name.contains("://") {
        Err(
            "a route's name is shown and stored, so it cannot be a URL; choose a word, and put the URL in `url`",
        )
    } else {
        Ok(())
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
    every((written.0.iter()).map(|(expression, place)| schedule(expression, zone, place)))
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
