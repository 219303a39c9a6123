//! Steps such as `*/50`, which do not mean "every 50".

use std::fmt;

use super::describe::join;
use super::{Field, Rule, Schedule};

/// A step that does not divide its field, so that its last gap differs from the others.
///
/// It displays as a note for whoever wrote the schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnevenStep {
    /// The field that holds it.
    pub field: Field,
    /// The field as written, such as `*/50`.
    pub value: String,
    /// The number after the slash.
    pub step: u32,
    /// What the field matches.
    pub matches: Vec<u32>,
}

impl Schedule {
    /// The fields that are one open-ended step (`*/n` or `m/n`) which does not repeat evenly.
    ///
    /// ```
    /// use timewindow::Schedule;
    ///
    /// let schedule: Schedule = "*/50 20 * * *".parse()?;
    /// assert_eq!(
    ///     schedule.uneven_steps()[0].to_string(),
    ///     "`*/50` is an uneven step: it starts again each hour, matching minutes 0 and 50; \
    ///      for even gaps write `@every 50m`",
    /// );
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn uneven_steps(&self) -> Vec<UnevenStep> {
        if matches!(self.rule, Rule::Every(_)) {
            return Vec::new();
        }
        let fields = Field::ALL.into_iter().zip(self.expression.split(' '));
        fields
            .filter_map(|(field, value)| UnevenStep::find(field, value))
            .collect()
    }
}

impl UnevenStep {
    fn find(field: Field, value: &str) -> Option<Self> {
        let (start, step) = value.split_once('/')?;
        let (first, last) = field.range().into_inner();
        let start = if matches!(start, "*" | "?") {
            first
        } else {
            start.parse().ok()?
        };
        let step: u32 = step.parse().ok()?;
        // Months differ in length, so no step but 1 divides them all.
        let turn = if field == Field::DayOfMonth {
            1
        } else {
            last - first + 1
        };
        (!turn.is_multiple_of(step)).then(|| Self {
            field,
            value: value.to_owned(),
            step,
            matches: (start..=last.max(start)).step_by(step as usize).collect(),
        })
    }
}

impl fmt::Display for UnevenStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            field,
            value,
            step,
            matches,
        } = self;
        let (turn, noun, unit) = match field {
            Field::Minute => ("hour", "minute", Some('m')),
            Field::Hour => ("day", "hour", Some('h')),
            Field::DayOfMonth => ("month", "day", Some('d')),
            Field::Month => ("year", "month", None),
            Field::DayOfWeek => ("week", "weekday", Some('d')),
        };
        let plural = if matches.len() == 1 { "" } else { "s" };
        let matches = join(matches.iter().map(u32::to_string).collect(), "and");
        write!(
            f,
            "`{value}` is an uneven step: it starts again each {turn}, matching {noun}{plural} {matches}"
        )?;
        unit.map_or(Ok(()), |unit| {
            write!(f, "; for even gaps write `@every {step}{unit}`")
        })
    }
}
