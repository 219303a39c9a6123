//! Turns the wall times of a calendar into instants, by the three rules for clock changes.
//!
//! Each span of a zone answers for a range of wall times. A match in that range fires at
//! `wall - offset`, or at the span's start if the clock jumped over it.

use jiff::Timestamp;

use crate::Zone;
use crate::calendar::Calendar;
use crate::spans::{Span, WIDEST_SHIFT};

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Cron {
    pub(super) calendar: Calendar,
    pub(super) on_change: OnClockChange,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnClockChange {
    /// Skipped times do not fire, and repeated ones fire twice.
    FollowClock,
    /// Each time fires when the clock first reaches or passes it.
    FireOnce,
}

impl Cron {
    /// The first firing at or after the Unix second `from`.
    #[inline]
    pub(super) fn next(&self, zone: &Zone, from: i64) -> Option<i64> {
        if zone.is_utc() {
            Some(self.calendar.next(from))
        } else {
            self.next_in_spans(zone, from, Timestamp::MAX.as_second())
        }
    }

    /// The last firing at or before the Unix second `to`.
    #[inline]
    pub(super) fn previous(&self, zone: &Zone, to: i64) -> Option<i64> {
        if zone.is_utc() {
            Some(self.calendar.previous(to))
        } else {
            self.previous_in_spans(zone, to)
        }
    }

    /// The number of firings in the Unix seconds `from..to`.
    pub(super) fn count(&self, zone: &Zone, mut from: i64, to: i64) -> u64 {
        let mut count = 0;
        while from < to {
            let span = zone.span_at(from);
            if from == span.start {
                // However many wall times land on the change, they are one firing.
                count += self
                    .calendar
                    .count(self.first_wall(span, from), from + span.offset + 1)
                    .min(1);
                from += 1;
            }
            count += self
                .calendar
                .count(self.first_wall(span, from), to.min(span.end) + span.offset);
            from = span.end;
        }
        count
    }

    /// [`Cron::next`], giving up at the first clock change after `horizon`.
    #[inline]
    pub(super) fn next_in_spans(&self, zone: &Zone, mut from: i64, horizon: i64) -> Option<i64> {
        while from <= horizon {
            let span = zone.span_at(from);
            let wall = self.calendar.next(self.first_wall(span, from));
            if wall - span.offset < span.end {
                return Some((wall - span.offset).max(span.start));
            }
            // The changes in between matter only if one is close to either end of the wait.
            if from + WIDEST_SHIFT < span.end
                && let Some(at) = zone.span_at(wall).sole_instant(wall)
            {
                return Some(at);
            }
            from = span.end;
        }
        None
    }

    #[inline]
    fn previous_in_spans(&self, zone: &Zone, mut to: i64) -> Option<i64> {
        while Timestamp::MIN.as_second() <= to {
            let span = zone.span_at(to);
            let wall = self.calendar.previous(to + span.offset);
            if self.first_wall(span, span.start) <= wall {
                return Some((wall - span.offset).max(span.start));
            }
            if span.start + WIDEST_SHIFT < to
                && let Some(at) = zone.span_at(wall).sole_instant(wall)
            {
                return Some(at);
            }
            to = span.start - 1;
        }
        None
    }

    /// The earliest wall time that can fire in `span` at or after `from`.
    #[inline]
    fn first_wall(&self, span: Span, from: i64) -> i64 {
        match self.on_change {
            OnClockChange::FollowClock => from + span.offset,
            OnClockChange::FireOnce if from == span.start => span.unreached,
            OnClockChange::FireOnce => span.unreached.max(from + span.offset),
        }
    }
}
