//! From text to a schedule: the zone prefix, `@every`, and what is refused.

use std::time::Duration;

use super::cron::{Cron, OnClockChange};
use super::gaps::PRESENT_RULES_FULL_CYCLE;
use super::pattern::Pattern;
use super::{Field, Rule, Schedule, ScheduleError, fields};
use crate::{Zone, duration};

pub(super) fn schedule(text: &str, zone: &Zone) -> Result<Schedule, ScheduleError> {
    if Schedule::MAX_LEN < text.len() {
        return Err(ScheduleError::TooLong);
    }
    let mut words = text.split_whitespace().peekable();
    let zone = match words.peek().copied().and_then(zone_prefix) {
        Some(name) => {
            words.next();
            Zone::named(name)?
        }
        None => zone.clone(),
    };
    let words: Vec<_> = words.collect();
    let expression = words.join(" ");
    let rule = match words[..] {
        [] => return Err(ScheduleError::Empty),
        [first, ..] if first.eq_ignore_ascii_case("@every") => every(&expression[first.len()..])?,
        [first, ..] if first.starts_with('@') => {
            let pattern = Pattern::read(&expression)
                .ok_or_else(|| ScheduleError::Nickname(expression.clone()))?;
            cron(&pattern, &zone)?
        }
        [minute, hour, day, month, weekday] => {
            let values = [minute, hour, day, month, weekday];
            let pattern = Pattern::read(&expression).ok_or_else(|| fields::diagnose(values))?;
            refuse_ambiguous_days(&pattern, values)?;
            cron(&pattern, &zone)?
        }
        _ => {
            return Err(ScheduleError::FieldCount {
                found: words.len(),
                spelling: without_seconds(&words),
            });
        }
    };
    Ok(Schedule {
        rule,
        zone,
        expression: expression.into(),
    })
}

fn zone_prefix(word: &str) -> Option<&str> {
    let (key, name) = word.split_once('=')?;
    let known = key.eq_ignore_ascii_case("CRON_TZ") || key.eq_ignore_ascii_case("TZ");
    known.then(|| name.trim_matches(['"', '\'']))
}

fn every(period: &str) -> Result<Rule, ScheduleError> {
    let period = duration::parse(period).map_err(ScheduleError::Period)?;
    if period < Duration::from_millis(1) {
        return Err(ScheduleError::PeriodTooShort);
    }
    Ok(Rule::Every(period))
}

/// This dialect's spelling of an expression that starts with seconds, and may end with every year.
fn without_seconds(words: &[&str]) -> Option<String> {
    let ([seconds, rest @ ..], [] | ["*"]) = words.split_at_checked(6)? else {
        return None;
    };
    if seconds.parse() == Ok(0_u8) {
        // Quartz, which also writes `?`, numbers the weekdays from 1: a number may mean another day.
        let unclear = rest.contains(&"?") && rest[4].contains(|c: char| c.is_ascii_digit());
        return Some(rest.join(" ")).filter(|five| !unclear && five.parse::<Schedule>().is_ok());
    }
    let step: u8 = if *seconds == "*" {
        1
    } else {
        seconds.strip_prefix("*/")?.parse().ok()?
    };
    let always = rest.iter().all(|word| matches!(*word, "*" | "?"));
    (always && 60_u8.is_multiple_of(step)).then(|| format!("@every {step}s"))
}

fn refuse_ambiguous_days(pattern: &Pattern, values: [&str; 5]) -> Result<(), ScheduleError> {
    let [minute, hour, day, month, weekday] = values;
    if !pattern.either_day {
        return Ok(());
    }
    let spell_out = |value: &str, range| {
        value
            .strip_prefix(['*', '?'])
            .map(|step| format!("{range}{step}"))
    };
    let (days, weekdays) = (spell_out(day, "1-31"), spell_out(weekday, "0-6"));
    if days.is_none() && weekdays.is_none() {
        return Ok(());
    }
    let (day, weekday) = (
        days.as_deref().unwrap_or(day),
        weekdays.as_deref().unwrap_or(weekday),
    );
    Err(ScheduleError::AmbiguousDays {
        either: format!("{minute} {hour} {day} {month} {weekday}"),
        both: format!("{minute} {hour} {day} {month} +{weekday}"),
    })
}

fn cron(pattern: &Pattern, zone: &Zone) -> Result<Rule, ScheduleError> {
    let calendar = pattern.calendar().ok_or(ScheduleError::NeverFires)?;
    let starred = [Field::Minute, Field::Hour]
        .into_iter()
        .any(|field| pattern.text(field).starts_with('*'));
    // In UTC the rules agree, and settling on one keeps such schedules equal.
    let on_change = if starred || zone.is_utc() {
        OnClockChange::FollowClock
    } else {
        OnClockChange::FireOnce
    };
    let cron = Cron {
        calendar,
        on_change,
    };
    let era = PRESENT_RULES_FULL_CYCLE;
    if cron.next_in_spans(zone, era.start, era.end).is_none() {
        return Err(ScheduleError::AlwaysSkipped {
            zone: zone.to_string(),
        });
    }
    Ok(Rule::Cron(cron))
}
