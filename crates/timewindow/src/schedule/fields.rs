//! The five fields, and how to mend one that does not parse.

use std::fmt;
use std::ops::RangeInclusive;

use super::ScheduleError;
use super::pattern::Pattern;

/// One of the five fields of a cron expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// The first: 0 to 59.
    Minute,
    /// The second: 0 to 23.
    Hour,
    /// The third: 1 to 31.
    DayOfMonth,
    /// The fourth: 1 to 12.
    Month,
    /// The fifth: 0 to 7.
    DayOfWeek,
}

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

/// Names the first of five `values` that does not parse.
pub(super) fn diagnose(values: [&str; 5]) -> ScheduleError {
    let mut fields = Field::ALL.into_iter().zip(values);
    let (field, value) = fields
        .find(|(field, value)| !field.accepts(value))
        .unwrap_or((Field::Minute, values[0]));
    let mended: Vec<_> = value
        .split(',')
        .filter(|item| !item.is_empty())
        .map(|item| field.mend(item))
        .collect();
    let spelling = Some(mended.join(",")).filter(|spelling| field.accepts(spelling));
    ScheduleError::Field {
        field,
        value: value.to_owned(),
        spelling,
    }
}

impl Field {
    pub(super) const ALL: [Self; 5] = [
        Self::Minute,
        Self::Hour,
        Self::DayOfMonth,
        Self::Month,
        Self::DayOfWeek,
    ];

    /// The values of one turn of the field.
    pub(super) fn range(self) -> RangeInclusive<u32> {
        match self {
            Self::Minute => 0..=59,
            Self::Hour => 0..=23,
            Self::DayOfMonth => 1..=31,
            Self::Month => 1..=12,
            Self::DayOfWeek => 0..=6,
        }
    }

    pub(super) fn syntax(self) -> &'static str {
        match self {
            Self::Minute => "0-59, as in `*`, `30`, `0,30`, `10-20` or `*/15`",
            Self::Hour => "0-23, as in `*`, `0`, `6,18`, `9-17` or `*/6`",
            Self::DayOfMonth => {
                "1-31, as in `*`, `1,15`, `1-7`, `L` (the last), `15W` or `LW` (the nearest weekday)"
            }
            Self::Month => "1-12 or JAN-DEC, as in `*`, `1,7`, `MAR-OCT` or `*/3`",
            Self::DayOfWeek => {
                "0-7 or SUN-SAT, as in `*`, `MON-FRI`, `5L` (the last Friday) or `2#1` (the first Tuesday)"
            }
        }
    }

    fn accepts(self, value: &str) -> bool {
        let values = Self::ALL.map(|field| if field == self { value } else { "*" });
        !value.is_empty() && Pattern::read(&values.join(" ")).is_some()
    }

    /// The likely meaning of a list item with a dash from a word processor, a name in full, a step
    /// with no start, or a range that wraps around.
    fn mend(self, item: &str) -> String {
        let item = item.replace(['\u{2013}', '\u{2014}'], "-");
        if item.starts_with('/') {
            return format!("*{item}");
        }
        let Some((from, to)) = item.split_once('-') else {
            return self.shorten(&item);
        };
        let (first, last) = self.range().into_inner();
        match (self.number(from), self.number(to)) {
            (Some(from), Some(to)) if to < from => {
                format!("{from}-{},{first}-{to}", last.max(from))
            }
            _ => format!("{}-{}", self.shorten(from), self.shorten(to)),
        }
    }

    fn number(self, word: &str) -> Option<u32> {
        let number = self
            .named(word)
            .map(|(number, _)| number)
            .or_else(|| word.parse().ok());
        number.filter(|number| self.accepts(&number.to_string()))
    }

    fn shorten(self, word: &str) -> String {
        self.named(word).map_or_else(
            || word.to_owned(),
            |(_, name)| name[..3].to_ascii_uppercase(),
        )
    }

    /// The month or weekday that `word` spells three or more letters of.
    fn named(self, word: &str) -> Option<(u32, &'static str)> {
        let names: &[&str] = match self {
            Self::Month => &MONTHS,
            Self::DayOfWeek => &WEEKDAYS,
            _ => &[],
        };
        let spells = |name: &str| {
            name.get(..word.len().max(3))
                .is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        self.range()
            .zip(names.iter().copied())
            .find(|(_, name)| spells(name))
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::DayOfMonth => "day of month",
            Self::Month => "month",
            Self::DayOfWeek => "day of week",
        })
    }
}
