//! A schedule in English.

use super::fields::{MONTHS, WEEKDAYS};
use super::pattern::{EVERY_DATE, EVERY_MONTH, EVERY_WEEKDAY, Pattern};
use super::{Field, Rule, Schedule};
use crate::calendar::{MINUTES_PER_DAY, Times, ones};
use crate::duration;

/// Up to this many times of day read best as a list.
const LISTED_TIMES: u32 = 4;

impl Schedule {
    /// When it fires, in English. It says "or" wherever either day field is enough.
    ///
    /// ```
    /// use timewindow::Schedule;
    ///
    /// let describe = |text: &str| text.parse::<Schedule>().unwrap().describe();
    /// assert_eq!(describe("*/5 * * * *"), "every 5 minutes (UTC)");
    /// assert_eq!(describe("TZ=Asia/Tokyo 30 6,18 * * *"), "at 06:30 and 18:30 every day (Asia/Tokyo)");
    /// assert_eq!(describe("0 9 13 * FRI"), "at 09:00 on day 13 of the month, or on Friday (UTC)");
    /// ```
    pub fn describe(&self) -> String {
        let times = match &self.rule {
            Rule::Cron(cron) => &cron.calendar.times,
            Rule::Every(period) => return format!("every {}", duration::format(*period)),
        };
        // Reading the text again keeps every schedule small, for the few that are described.
        let dates = Pattern::read(&self.expression).map(|pattern| dates(&pattern, times));
        format!(
            "{}{} ({})",
            times_of_day(times),
            dates.unwrap_or_default(),
            self.zone
        )
    }
}

/// `a`, `a and b`, `a, b and c`.
pub(super) fn join(mut items: Vec<String>, conjunction: &str) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() {
        last
    } else {
        format!("{} {conjunction} {last}", items.join(", "))
    }
}

fn times_of_day(times: &Times) -> String {
    let clock = |time: u32| format!("{:02}:{:02}", time / 60, time % 60);
    if times.len() <= LISTED_TIMES {
        return format!("at {}", join(times.iter().map(clock).collect(), "and"));
    }
    let every_hour = times.hours().count_ones() == 24;
    if let Some(gaps) = times.gaps().filter(|gaps| gaps.shortest == gaps.longest) {
        let step = gaps.shortest.as_secs() as u32 / 60;
        let every = match step {
            1 => "every minute".to_owned(),
            60 => "every hour".to_owned(),
            _ if step.is_multiple_of(60) => format!("every {} hours", step / 60),
            _ => format!("every {step} minutes"),
        };
        if times.first() == 0 && times.last() + step == MINUTES_PER_DAY {
            return every;
        }
        if !every_hour {
            return format!(
                "{every} from {} through {}",
                clock(times.first()),
                clock(times.last())
            );
        }
    }
    let hours = if every_hour {
        "every hour".to_owned()
    } else {
        numbered("hour", times.hours())
    };
    format!("at {} of {hours}", numbered("minute", times.minutes()))
}

fn dates(pattern: &Pattern, times: &Times) -> String {
    let either = pattern.either_day;
    let days = match (days_of_month(pattern), days_of_week(pattern)) {
        (Some(dates), Some(weekdays)) if either => {
            format!(" on {dates}, or on {}", join(weekdays, "and"))
        }
        (Some(dates), Some(weekdays)) => {
            format!(" on {dates}, if that is {}", join(weekdays, "or"))
        }
        (Some(dates), None) if !either => format!(" on {dates}"),
        (None, Some(weekdays)) if !either => format!(" on {}", join(weekdays, "and")),
        _ if times.len() <= LISTED_TIMES => " every day".to_owned(),
        _ => String::new(),
    };
    match pattern.months {
        EVERY_MONTH => days,
        months => format!(
            "{days}, only in {}",
            join(
                runs(months, |month| MONTHS[month as usize - 1].to_owned()),
                "and"
            )
        ),
    }
}

/// `None` stands for every day.
fn days_of_month(pattern: &Pattern) -> Option<String> {
    let plain = match pattern.dates {
        EVERY_DATE => return None,
        0 => None,
        dates => Some(numbered("day", dates)),
    };
    let special = pattern
        .text(Field::DayOfMonth)
        .split(',')
        .filter_map(|item| match item {
            "L" => Some("the last day".to_owned()),
            "LW" => Some("the last weekday".to_owned()),
            _ => item
                .strip_suffix('W')
                .map(|day| format!("the weekday nearest day {day}")),
        });
    Some(format!(
        "{} of the month",
        join(plain.into_iter().chain(special).collect(), "and")
    ))
}

/// `None` stands for every day.
fn days_of_week(pattern: &Pattern) -> Option<Vec<String>> {
    if pattern.weekdays == EVERY_WEEKDAY {
        return None;
    }
    let name = |weekday: u32| WEEKDAYS[weekday as usize % 7].to_owned();
    // Sunday goes last, so that a weekend reads "Saturday and Sunday".
    let mut parts = runs(
        ones(pattern.weekdays)
            .map(|weekday| 1 << ((weekday + 6) % 7 + 1))
            .sum(),
        name,
    );
    for (ordinal, weekdays) in pattern
        .text(Field::DayOfWeek)
        .split(',')
        .filter_map(nth_weekdays)
    {
        parts.extend(
            ones(weekdays).map(|weekday| format!("the {ordinal} {} of the month", name(weekday))),
        );
    }
    Some(parts)
}

/// The ordinal and the weekdays of a list item such as `2#1`, `5L` or `1-5#L`.
fn nth_weekdays(item: &str) -> Option<(&'static str, u64)> {
    let (weekdays, nth) = item
        .split_once('#')
        .or_else(|| Some((item.strip_suffix('L')?, "L")))?;
    let ordinals = ["first", "second", "third", "fourth", "fifth"];
    let ordinal = nth.parse().map_or("last", |nth: usize| ordinals[nth - 1]);
    Some((
        ordinal,
        Pattern::read(&format!("* * * * {weekdays}"))?.weekdays,
    ))
}

/// `day 1`, `days 1 through 7 and 15`.
fn numbered(noun: &str, set: u64) -> String {
    let plural = if set.is_power_of_two() { "" } else { "s" };
    format!(
        "{noun}{plural} {}",
        join(runs(set, |number| number.to_string()), "and")
    )
}

/// The members by name, with three or more in a row as `a through c`.
fn runs(mut set: u64, name: impl Fn(u32) -> String) -> Vec<String> {
    let mut parts = Vec::new();
    while let Some(first) = ones(set).next() {
        let last = first + (set >> first).trailing_ones() - 1;
        match last - first {
            0 | 1 => parts.extend((first..=last).map(&name)),
            _ => parts.push(format!("{} through {}", name(first), name(last))),
        }
        set &= u64::MAX << (last + 1);
    }
    parts
}
