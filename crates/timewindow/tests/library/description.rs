//! The English is true: read back by a reader that knows nothing of cron, it names the same times.

use jiff::civil::{Date, date};
use proptest::prelude::*;
use timewindow::Zone;

use crate::oracle::{Oracle, is_nearest_weekday};
use crate::support::*;

#[test]
fn descriptions_read_well() {
    let cases = [
        ("* * * * *", "every minute (UTC)"),
        ("@hourly", "every hour (UTC)"),
        ("0 */2 * * *", "every 2 hours (UTC)"),
        (
            "0 */6 * * *",
            "at 00:00, 06:00, 12:00 and 18:00 every day (UTC)",
        ),
        ("15 * * * *", "at minute 15 of every hour (UTC)"),
        (
            "15 */4 * * *",
            "every 4 hours from 00:15 through 20:15 (UTC)",
        ),
        ("0 0-12 * * *", "every hour from 00:00 through 12:00 (UTC)"),
        (
            "*/15 9-17 * * 1-5",
            "every 15 minutes from 09:00 through 17:45 on Monday through Friday (UTC)",
        ),
        ("*/50 * * * *", "at minutes 0 and 50 of every hour (UTC)"),
        (
            "0-5,30 8,9 * * *",
            "at minutes 0 through 5 and 30 of hours 8 and 9 (UTC)",
        ),
        ("0 10 * * 0,6", "at 10:00 on Saturday and Sunday (UTC)"),
        (
            "TZ=Europe/Berlin @yearly",
            "at 00:00 on day 1 of the month, only in January (Europe/Berlin)",
        ),
        (
            "0 0 1,L,15w * *",
            "at 00:00 on day 1, the last day and the weekday nearest day 15 of the month (UTC)",
        ),
        (
            "0 0 LW 3-5 *",
            "at 00:00 on the last weekday of the month, only in March through May (UTC)",
        ),
        (
            "0 0 * * tue#2,FRIL",
            "at 00:00 on the second Tuesday of the month and the last Friday of the month (UTC)",
        ),
        (
            "0 0 * * 1-2#1",
            "at 00:00 on the first Monday of the month and the first Tuesday of the month (UTC)",
        ),
        (
            "0 0 13 * +5,6",
            "at 00:00 on day 13 of the month, if that is Friday or Saturday (UTC)",
        ),
        ("@every 1.5h", "every 1h30m"),
    ];
    for (expression, english) in cases {
        assert_eq!(schedule(expression).describe(), english);
    }
}

#[test]
fn either_day_field_is_described_with_or() {
    assert_eq!(
        schedule("0 0 L * 1").describe(),
        "at 00:00 on the last day of the month, or on Monday (UTC)"
    );
    // Every date, or Monday, is every day; so is the 5th, or every weekday.
    assert_eq!(
        schedule("0 0 1-31 * 1").describe(),
        "at 00:00 every day (UTC)"
    );
    assert_eq!(
        schedule("0 0 5 * 0-6").describe(),
        "at 00:00 every day (UTC)"
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn the_description_names_exactly_the_times_that_fire(expression in expressions(), year in 2000..2028_i16) {
        let Some(schedule) = firing_schedule(&expression, &Zone::utc()) else { return Ok(()) };
        let (oracle, english) = (Oracle::new(&expression), schedule.describe());
        let text = english.strip_suffix(" (UTC)").unwrap();
        let (text, months) = text.split_once(", only in ").unwrap_or((text, "January through December"));
        let (times, days) = text.split_once(" on ").unwrap_or((text.trim_end_matches(" every day"), ""));

        let firing_times = (0..1440).filter(|time| oracle.matches_time((time / 60) as i8, (time % 60) as i8));
        prop_assert_eq!(read_times(times), firing_times.collect::<Vec<_>>(), "{}", english);
        let months: Vec<_> = items(months).flat_map(numbers).collect();
        for date in date(year, 1, 1).series(jiff::Span::new().days(3)).take(120) {
            let said = months.contains(&date.month().into()) && read_days(days, date);
            prop_assert_eq!(said, oracle.matches_date(date), "{} on {}", english, date);
        }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(", ")
        .flat_map(|part| part.split(" and "))
        .flat_map(|part| part.split(" or "))
}

/// A number, a time in minutes, or a name: January, Monday and "first" are 1.
fn number(word: &str) -> i32 {
    let names = [
        "January February March April May June July August September October November December",
        "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
        "first second third fourth fifth",
    ];
    match (word.split_once(':'), word.parse()) {
        (Some((hour, minute)), _) => number(hour) * 60 + number(minute),
        (_, Ok(number)) => number,
        _ => {
            names
                .iter()
                .find_map(|names| names.split(' ').position(|name| name == word))
                .unwrap() as i32
                + 1
        }
    }
}

fn numbers(item: &str) -> std::ops::RangeInclusive<i32> {
    let item = if item.starts_with(['d', 'h', 'm']) {
        item.split_once(' ').unwrap().1
    } else {
        item
    };
    let (from, to) = item.split_once(" through ").unwrap_or((item, item));
    number(from)..=number(to)
}

fn read_times(text: &str) -> Vec<i32> {
    if let Some(text) = text.strip_prefix("every ") {
        let (step, range) = text
            .split_once(" from ")
            .unwrap_or((text, "00:00 through 23:59"));
        let (count, unit) = step.split_once(' ').unwrap_or(("1", step));
        return numbers(range)
            .step_by(number(count) as usize * if unit.starts_with("hour") { 60 } else { 1 })
            .collect();
    }
    let text = text
        .strip_prefix("at ")
        .unwrap()
        .replace("every hour", "0 through 23");
    let (minutes, hours) = text.split_once(" of ").unwrap_or((&text, "0"));
    let in_hour = |hour| {
        items(minutes)
            .flat_map(numbers)
            .map(move |minute| hour * 60 + minute)
    };
    items(hours).flat_map(numbers).flat_map(in_hour).collect()
}

fn read_days(text: &str, date: Date) -> bool {
    if let Some((dates, weekdays)) = text.split_once(", or on ") {
        return read_days(dates, date) || read_days(weekdays, date);
    }
    if let Some((dates, weekdays)) = text.split_once(", if that is ") {
        return read_days(dates, date) && read_days(weekdays, date);
    }
    let weekday = i32::from(date.weekday().to_monday_one_offset());
    let is_nth = |nth| date.nth_weekday_of_month(nth, date.weekday()).ok() == Some(date);
    text.is_empty()
        || items(text)
            .map(|item| item.trim_end_matches(" of the month"))
            .any(|item| match item.split(' ').collect::<Vec<_>>()[..] {
                ["the", "last", "day"] => date == date.last_of_month(),
                ["the", "last", "weekday"] => is_nearest_weekday(date, date.days_in_month()),
                ["the", "weekday", "nearest", "day", day] => {
                    is_nearest_weekday(date, number(day) as i8)
                }
                ["the", "last", name] => number(name) == weekday && is_nth(-1),
                ["the", nth, name] => number(name) == weekday && is_nth(number(nth) as i8),
                _ if item.starts_with(char::is_uppercase) => numbers(item).contains(&weekday),
                _ => numbers(item).contains(&date.day().into()),
            })
}
