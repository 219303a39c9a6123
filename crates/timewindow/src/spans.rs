//! A zone's timeline, cut at its clock changes into spans of one UTC offset.
//!
//! Times here are whole seconds since 1970: *instants* on the UTC clock, *wall times* on the zone's.

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Further from 1970 than any timestamp, yet safe to add an offset to.
const FOREVER: i64 = i64::MAX / 2;

/// No UTC offset reaches 26 hours.
const WIDEST_OFFSET: i64 = 93_600;

/// No two offsets differ by this much, so a change has no bearing on wall times further away.
pub(crate) const WIDEST_SHIFT: i64 = 2 * WIDEST_OFFSET;

/// The instants `start..end`, during which the clock does not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: i64,
    pub(crate) end: i64,
    /// Wall time minus instant.
    pub(crate) offset: i64,
    /// The first wall time that the clock had neither reached nor passed before `start`. It is
    /// below `start + offset` after a jump forward, and above it after a jump back.
    pub(crate) unreached: i64,
}

/// A zone's spans from 1970 to 2106, found in constant time.
pub(crate) struct SpanTable {
    spans: Vec<Span>,
    /// For each bucket of seconds, the index of the span that it starts in.
    buckets: Vec<u16>,
}

impl Span {
    pub(crate) const UTC: Self = Self {
        start: -FOREVER,
        end: FOREVER,
        offset: 0,
        unreached: -FOREVER,
    };

    /// Asks jiff for the span that holds `second`.
    #[cold]
    pub(crate) fn around(zone: &TimeZone, second: i64) -> Self {
        let offset_at = |second| i64::from(zone.to_offset(clamped(second)).seconds());
        let mut changes = zone
            .preceding(clamped(second + 1))
            .map(|change| change.timestamp().as_second());
        let start = changes.next().unwrap_or(-FOREVER);
        let unreached = changes
            .take_while(|change| start - WIDEST_SHIFT < *change)
            .fold(start + offset_at(start - 1), |wall, change| {
                wall.max(change + offset_at(change - 1))
            });
        let end = zone.following(clamped(second)).next();
        let end = end.map_or(FOREVER, |change| change.timestamp().as_second());
        Self {
            start,
            end,
            offset: offset_at(second),
            unreached,
        }
    }

    /// The one instant at which the clock shows `wall`, if that is well inside this span.
    #[inline]
    pub(crate) fn sole_instant(self, wall: i64) -> Option<i64> {
        (self.start + WIDEST_OFFSET..self.end - WIDEST_OFFSET)
            .contains(&wall)
            .then_some(wall - self.offset)
    }

    /// Whether the clock never changes again.
    pub(crate) fn is_last(self) -> bool {
        self.end == FOREVER
    }
}

impl SpanTable {
    /// A bucket lasts 12 days, so few hold a change.
    const BUCKET_BITS: u32 = 20;
    const BUCKETS: i64 = 4096;

    pub(crate) fn new(zone: &TimeZone) -> Self {
        let mut span = Span::around(zone, 0);
        let mut spans = vec![span];
        let mut buckets = Vec::new();
        for bucket in 1..=Self::BUCKETS {
            buckets.push(spans.len() as u16 - 1);
            while span.end <= bucket << Self::BUCKET_BITS {
                span = Span::around(zone, span.end);
                spans.push(span);
            }
        }
        Self { spans, buckets }
    }

    #[inline]
    pub(crate) fn get(&self, second: i64) -> Option<Span> {
        let bucket = usize::try_from(second >> Self::BUCKET_BITS).ok()?;
        let first = usize::from(*self.buckets.get(bucket)?);
        self.spans[first..]
            .iter()
            .find(|span| second < span.end)
            .copied()
    }
}

fn clamped(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(if second.is_negative() {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3600;

    #[test]
    fn a_second_change_inside_a_repeat_remembers_how_far_the_clock_had_been() {
        // On 2 January 1970 the clock goes back 46 hours from 23:00, and 40 hours later forward again.
        let zone = TimeZone::posix("AAA-23BBB23,J2/23,J2/17").unwrap();
        let span = Span::around(&zone, 64 * HOUR);
        assert_eq!(
            (span.start, span.offset, span.unreached),
            (64 * HOUR, 23 * HOUR, 47 * HOUR)
        );
        assert!(!span.is_last());
    }

    #[test]
    fn a_zone_with_no_changes_is_one_span() {
        assert_eq!(Span::around(&TimeZone::UTC, 0), Span::UTC);
        assert!(Span::UTC.is_last());
    }

    #[test]
    fn a_wall_time_is_sure_to_come_once_only_26_hours_inside_a_span() {
        let span = Span {
            start: HOUR,
            end: 101 * HOUR,
            offset: HOUR,
            unreached: HOUR,
        };
        let instants = [27 * HOUR - 1, 27 * HOUR, 75 * HOUR - 1, 75 * HOUR]
            .map(|wall| span.sole_instant(wall));
        assert_eq!(instants, [None, Some(26 * HOUR), Some(74 * HOUR - 1), None]);
    }

    #[test]
    fn the_table_gives_what_jiff_gives_from_1970_to_2106() {
        let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        let table = SpanTable::new(&zone);
        for second in (0..1 << 32).step_by(999_983).chain([(1 << 32) - 1]) {
            assert_eq!(table.get(second), Some(Span::around(&zone, second)));
        }
        assert_eq!((table.get(-1), table.get(1 << 32)), (None, None));
    }
}
