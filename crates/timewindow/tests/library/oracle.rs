//! The rules, done the slow and obvious way: watch a wall clock minute by minute.
//!
//! It has its own parser for numeric fields, and asks jiff only for dates and UTC offsets.

use jiff::civil::{Date, DateTime, Weekday};
use jiff::tz::Offset;
use timewindow::{Timestamp, Window, Zone};

pub(crate) struct Oracle<'a> {
    fields: Vec<&'a str>,
    minutes: Vec<bool>,
    hours: Vec<bool>,
}

/// What a zone's wall clock did during a window.
pub(crate) struct Scan(Vec<Reading>);

/// A whole minute of wall time, met at an instant.
struct Reading {
    at: Timestamp,
    wall: DateTime,
    /// The clock showed it, and did not just jump over it.
    shown: bool,
    /// The clock had never been this far.
    first: bool,
}

impl<'a> Oracle<'a> {
    pub(crate) fn new(expression: &'a str) -> Self {
        let fields: Vec<_> = expression.split(' ').collect();
        let table = |field: &str, max| {
            (0..=max)
                .map(|value| listed(field, value, 0, max))
                .collect()
        };
        Self {
            minutes: table(fields[0], 59),
            hours: table(fields[1], 23),
            fields,
        }
    }

    pub(crate) fn matches_time(&self, hour: i8, minute: i8) -> bool {
        self.hours[hour as usize] && self.minutes[minute as usize]
    }

    pub(crate) fn matches_date(&self, date: Date) -> bool {
        let (dates, weekdays) = (self.fields[2], self.fields[4]);
        let by_date = || dates.split(',').any(|item| date_item(item, date));
        let by_weekday = || {
            weekdays
                .trim_start_matches('+')
                .split(',')
                .any(|item| weekday_item(item, date))
        };
        let both = dates == "*" || weekdays == "*" || weekdays.starts_with('+');
        listed(self.fields[3], date.month(), 1, 12)
            && if both {
                by_date() && by_weekday()
            } else {
                by_date() || by_weekday()
            }
    }

    pub(crate) fn firings(&self, scan: &Scan) -> Vec<Timestamp> {
        let starred = self.fields[..2].iter().any(|field| field.starts_with('*'));
        let mut firings = Vec::new();
        let mut day = (Date::MAX, false);
        for Reading {
            at,
            wall,
            shown,
            first,
        } in &scan.0
        {
            if if starred { *shown } else { *first }
                && self.matches_time(wall.hour(), wall.minute())
            {
                if day.0 != wall.date() {
                    day = (wall.date(), self.matches_date(wall.date()));
                }
                firings.extend(day.1.then_some(*at));
            }
        }
        firings.dedup();
        firings
    }
}

impl Scan {
    /// The window must not start inside a repeated stretch: the scan has to see the first pass.
    pub(crate) fn new(zone: &Zone, window: Window) -> Self {
        let zone = zone.time_zone();
        let instant = |second: i64| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        let offset = |second| i64::from(zone.to_offset(instant(second)).seconds());
        let mut readings = Vec::new();
        let mut second = window.since().as_second();
        let mut furthest = second + offset(second);
        while second <= window.until().as_second() {
            let now = second + offset(second);
            let passed = furthest.div_euclid(60) + 1..=now.div_euclid(60);
            let shown_again = (now <= furthest && now % 60 == 0).then_some(now / 60);
            for minute in passed.chain(shown_again) {
                // Split in two, as the ends of time on a wall clock are not valid instants.
                let shift = Offset::from_seconds(offset(second) as i32).unwrap();
                let wall = shift.to_datetime(instant(minute * 60 - offset(second)));
                readings.push(Reading {
                    at: instant(second),
                    wall,
                    shown: minute * 60 == now,
                    first: furthest < minute * 60,
                });
            }
            furthest = furthest.max(now);
            // On to the clock's next whole minute, but by single seconds if it changes before then.
            let step = 60 - now.rem_euclid(60);
            second += if offset(second + step) == offset(second) {
                step
            } else {
                1
            };
        }
        readings.retain(|reading| window.since() < reading.at && reading.at <= window.until());
        Self(readings)
    }
}

/// Whether it is the weekday nearest to day `target` that lies in the same month.
pub(crate) fn is_nearest_weekday(date: Date, target: i8) -> bool {
    let is_weekday = |day: &i8| {
        let nearby = Date::new(date.year(), date.month(), *day);
        nearby.is_ok_and(|nearby| !matches!(nearby.weekday(), Weekday::Saturday | Weekday::Sunday))
    };
    target <= date.days_in_month()
        && [0, -1, 1, -2, 2]
            .map(|step| target + step)
            .into_iter()
            .find(is_weekday)
            == Some(date.day())
}

fn date_item(item: &str, date: Date) -> bool {
    match (item, item.strip_suffix('W')) {
        ("L", _) => date == date.last_of_month(),
        ("LW", _) => is_nearest_weekday(date, date.days_in_month()),
        (_, Some(day)) => is_nearest_weekday(date, day.parse().unwrap()),
        _ => listed(item, date.day(), 1, 31),
    }
}

fn weekday_item(item: &str, date: Date) -> bool {
    let nth = match item.split_once('#') {
        _ if item.ends_with('L') => Some(-1),
        Some((_, nth)) => nth.parse().ok(),
        None => None,
    };
    let weekdays = item.split(['#', 'L']).next().unwrap();
    let weekday = date.weekday().to_sunday_zero_offset();
    (listed(weekdays, weekday, 0, 6) || weekday == 0 && listed(weekdays, 7, 0, 6))
        && nth.is_none_or(|nth| date.nth_weekday_of_month(nth, date.weekday()).ok() == Some(date))
}

fn listed(list: &str, value: i8, min: i8, max: i8) -> bool {
    list.split(',').any(|item| {
        let number = |text: &str| text.parse::<i8>().unwrap();
        let (range, step) = item
            .split_once('/')
            .map_or((item, None), |(range, step)| (range, Some(number(step))));
        let (from, to) = match range.split_once('-') {
            _ if range == "*" => (min, max),
            Some((from, to)) => (number(from), number(to)),
            None if step.is_some() => (number(range), max.max(number(range))),
            None => (number(range), number(range)),
        };
        (from..=to).contains(&value) && (value - from) % step.unwrap_or(1) == 0
    })
}
