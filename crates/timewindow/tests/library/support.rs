//! Short spellings, and seeded random inputs.

use std::time::Duration;

use jiff::tz::TimeZoneDatabase;
use proptest::prelude::*;
use proptest::sample::select;
use timewindow::{Schedule, ScheduleError, Timestamp, Zone};

/// The unit that boundaries are tested one past.
pub(crate) const NANO: Duration = Duration::from_nanos(1);

pub(crate) fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn mins(minutes: u64) -> Duration {
    Duration::from_mins(minutes)
}

pub(crate) fn hours(hours: u64) -> Duration {
    Duration::from_hours(hours)
}

pub(crate) fn days(days: u64) -> Duration {
    hours(24 * days)
}

pub(crate) fn schedule(text: &str) -> Schedule {
    text.parse().unwrap()
}

/// `None` for the random expressions that never fire.
pub(crate) fn firing_schedule(expression: &str, zone: &Zone) -> Option<Schedule> {
    match Schedule::parse(expression, zone) {
        Err(ScheduleError::NeverFires | ScheduleError::AlwaysSkipped { .. }) => None,
        other => Some(other.unwrap()),
    }
}

pub(crate) fn every_zone() -> Vec<Zone> {
    let database = TimeZoneDatabase::bundled();
    // `Factory` is the database's placeholder for an unknown zone.
    let names = database
        .available()
        .filter(|name| name.as_str() != "Factory");
    names
        .map(|name| Zone::named(name.as_str()).unwrap())
        .collect()
}

/// Changes of an hour, half an hour, two hours and a day; at midnight; backwards in summer; none.
pub(crate) fn awkward_zones() -> impl Strategy<Value = Zone> {
    let names = vec![
        "UTC",
        "America/New_York",
        "Europe/Dublin",
        "Australia/Lord_Howe",
        "Antarctica/Troll",
        "Pacific/Apia",
        "America/Santiago",
        "America/Havana",
        "America/Nuuk",
        "Africa/Casablanca",
        "Africa/Monrovia",
        "Asia/Kathmandu",
    ];
    select(names).prop_map(|name| Zone::named(name).unwrap())
}

/// From a nanosecond to about a year, with every magnitude as likely.
pub(crate) fn durations() -> impl Strategy<Value = Duration> {
    (0..55_u32)
        .prop_flat_map(|bits| 1..=1_u64 << bits)
        .prop_map(Duration::from_nanos)
}

/// Mostly in living memory, else anywhere from the year -9000 to 9000; half of them sub-second.
pub(crate) fn instants() -> impl Strategy<Value = Timestamp> {
    let seconds = prop_oneof![
        3 => 0..4_400_000_000_i64,
        1 => -3_000_000_000..0_i64,
        1 => -346_000_000_000..221_000_000_000_i64,
    ];
    let nanos = prop_oneof![Just(0), 0..1_000_000_000];
    (seconds, nanos).prop_map(|(second, nano)| Timestamp::new(second, nano).unwrap())
}

/// Five fields, with `L`, `W`, `#` and `+`. A few never fire.
pub(crate) fn expressions() -> impl Strategy<Value = String> {
    (field(0, 59), field(0, 23), date_fields())
        .prop_map(|(minute, hour, dates)| format!("{minute} {hour} {dates}"))
}

/// Expressions that fire on every day.
pub(crate) fn daily_expressions() -> impl Strategy<Value = String> {
    (field(0, 59), field(0, 23)).prop_map(|(minute, hour)| format!("{minute} {hour} * * *"))
}

/// The last three fields.
pub(crate) fn date_fields() -> impl Strategy<Value = String> {
    let star = || Just("*".to_owned());
    let date = list(prop_oneof![
        4 => item(1, 31),
        1 => select(vec!["L", "LW", "1W", "15W", "30W", "31W", "29", "31"]).prop_map(String::from),
    ]);
    let weekday = list(prop_oneof![
        4 => item(0, 7),
        1 => (0..=7, select(vec!["#1", "#2", "#3", "#4", "#5", "L", "#L"])).prop_map(|(day, nth)| format!("{day}{nth}")),
    ]);
    let day_fields = prop_oneof![
        (field(1, 31), star()),
        (star(), field(0, 6)),
        (prop_oneof![star(), date], prop_oneof![star(), weekday]),
    ];
    (day_fields, prop_oneof![star(), field(1, 12)], 0..3).prop_map(
        |((date, weekday), month, both)| {
            let both = if both == 0 && weekday != "*" { "+" } else { "" };
            format!("{date} {month} {both}{weekday}")
        },
    )
}

fn field(min: u32, max: u32) -> impl Strategy<Value = String> {
    prop_oneof![
        1 => Just("*".to_owned()),
        1 => (1..=max).prop_map(|step| format!("*/{step}")),
        3 => list(item(min, max)),
    ]
}

fn list(item: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    prop::collection::vec(item, 1..3).prop_map(|items| items.join(","))
}

fn item(min: u32, max: u32) -> impl Strategy<Value = String> {
    (0..6, min..=max, min..=max, 1..=max / 2).prop_map(|(kind, a, b, step)| match kind {
        0 => format!("{}-{}", a.min(b), a.max(b)),
        1 => format!("{}-{}/{step}", a.min(b), a.max(b)),
        2 => format!("{a}/{step}"),
        _ => a.to_string(),
    })
}
