//! What croner reads in five fields, as bitmasks.

use croner::parser::CronParser;
use croner::{Cron, Weekday};

use super::Field;
use crate::calendar::{Calendar, Days, Times};

pub(super) const EVERY_DATE: u64 = 0xffff_fffe;
pub(super) const EVERY_MONTH: u64 = 0x1ffe;
pub(super) const EVERY_WEEKDAY: u64 = 0x7f;

/// Each mask has one bit per value, and leaves out what `L`, `W` and `#` add.
pub(super) struct Pattern {
    parsed: Cron,
    pub(super) dates: u64,
    pub(super) months: u64,
    pub(super) weekdays: u64,
    /// Whether both day fields are restricted, and one matching is enough.
    pub(super) either_day: bool,
}

impl Pattern {
    /// Parses five fields or a nickname, separated by single spaces.
    pub(super) fn read(expression: &str) -> Option<Self> {
        // croner would take `/5` for `*/5`, but the rules for clock changes turn on that `*`.
        if expression
            .split([' ', ',', '+'])
            .any(|item| item.starts_with('/'))
        {
            return None;
        }
        let parsed = CronParser::builder()
            .sloppy_ranges(true)
            .build()
            .parse(expression)
            .ok()?;
        let fields = &parsed.pattern;
        Some(Self {
            dates: mask(fields.days.values()),
            months: mask(fields.months.values()),
            weekdays: mask(fields.days_of_week.values()),
            either_day: !(fields.is_dom_wildcard()
                || fields.is_dow_wildcard()
                || fields.matches_dom_and_dow()),
            parsed,
        })
    }

    /// One field in upper case, with a nickname expanded and names as numbers.
    pub(super) fn text(&self, field: Field) -> &str {
        self.parsed
            .pattern
            .as_str()
            .split(' ')
            .nth(field as usize)
            .unwrap_or_default()
    }

    /// `None` if no date matches.
    pub(super) fn calendar(&self) -> Option<Calendar> {
        let fields = &self.parsed.pattern;
        let times = Times::new(mask(fields.minutes.values()), mask(fields.hours.values()))?;
        let days = if fields.days.has_modifiers() || fields.days_of_week.has_modifiers() {
            Days::monthly(self.months, |length, first_weekday| {
                self.ask_croner(length, first_weekday)
            })
        } else {
            self.plain_days()
        };
        Some(Calendar { times, days: days? })
    }

    /// Without `L`, `W` or `#`, the days follow from the masks, with no need to try each one.
    fn plain_days(&self) -> Option<Days> {
        if self.dates == EVERY_DATE && self.months == EVERY_MONTH && !self.either_day {
            return Some(Days::weekly(self.weekdays));
        }
        let six_weeks: u64 = (0..6).map(|week| self.weekdays << (7 * week)).sum();
        Days::monthly(self.months, |_, first_weekday| {
            let (by_date, by_weekday) = (self.dates >> 1, six_weeks >> first_weekday);
            if self.either_day {
                by_date | by_weekday
            } else {
                by_date & by_weekday
            }
        })
    }

    fn ask_croner(&self, length: u32, first_weekday: u32) -> u64 {
        use Weekday::{Friday, Monday, Saturday, Sunday, Thursday, Tuesday, Wednesday};
        // croner uses the year and month only to learn the length.
        let (year, month) = [(2001, 2), (2000, 2), (2000, 4), (2000, 1)][length as usize - 28];
        let week = [
            Sunday, Monday, Tuesday, Wednesday, Thursday, Friday, Saturday,
        ];
        let days = (0..length).zip(week.into_iter().cycle().skip(first_weekday as usize));
        days.filter(|&(day, weekday)| {
            self.parsed.pattern.day_match(year, month, day + 1, weekday) == Ok(true)
        })
        .map(|(day, _)| 1 << day)
        .sum()
    }
}

fn mask(values: Vec<u16>) -> u64 {
    values.into_iter().map(|value| 1 << value).sum()
}
