//! A route's firings: those of all its schedules, split between dispatch and the mirror.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{CatchUp, Schedule, Window};

/// How many firings of a schedule stand for all of them: over four years of a daily one.
const SAMPLE: usize = 1500;

/// When a route fires. A firing is the route's *own* unless the mirror fires at the same instant.
#[derive(Clone, Debug)]
pub(crate) struct Timetable {
    schedules: Vec<Schedule>,
    mirror: Vec<Schedule>,
    sub_daily: bool,
    default_cap: OnceCell<Duration>,
}

/// How many firings lie in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Count {
    pub(crate) own: u64,
    pub(crate) mirrored: u64,
}

impl Timetable {
    /// `mirror` holds the schedules on which Vercel calls the same path.
    pub(crate) fn new(schedules: Vec<Schedule>, mirror: Vec<Schedule>) -> Self {
        Self {
            sub_daily: Schedule::is_sub_daily_together(&schedules),
            default_cap: OnceCell::new(),
            schedules,
            mirror,
        }
    }

    pub(crate) fn schedules(&self) -> &[Schedule] {
        &self.schedules
    }

    pub(crate) fn mirror(&self) -> &[Schedule] {
        &self.mirror
    }

    /// Whether it fires more than once a day.
    pub(crate) fn is_sub_daily(&self) -> bool {
        self.sub_daily
    }

    /// A day, or the longest gap if that is longer, so that clamping cannot drop the route.
    pub(super) fn default_cap(&self) -> Duration {
        *self
            .default_cap
            .get_or_init(|| CatchUp::default_cap_together(&self.schedules))
    }

    /// Whether the mirror makes every firing after `now`.
    pub(crate) fn is_wholly_mirrored(&self, now: Timestamp) -> bool {
        first_missing(&self.schedules, &self.mirror, now).is_none()
    }

    /// A time after `now` at which the mirror fires and the route does not.
    pub(crate) fn stray_mirror_firing(&self, now: Timestamp) -> Option<Timestamp> {
        first_missing(&self.mirror, &self.schedules, now)
    }

    /// The next firing, whoever makes it.
    pub(crate) fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let each = self.schedules.iter();
        each.filter_map(|schedule| schedule.next_after(after)).min()
    }

    pub(crate) fn count(&self, window: Window) -> Count {
        let all = count_together(&self.schedules, window);
        if self.mirror.is_empty() {
            return Count {
                own: all,
                mirrored: 0,
            };
        }
        let either = count_together(self.schedules.iter().chain(&self.mirror), window);
        let own = either - count_together(&self.mirror, window);
        Count {
            own,
            mirrored: all - own,
        }
    }

    pub(crate) fn first_own(&self, window: Window) -> Option<Timestamp> {
        self.own(window).filter_map(|mut own| own.next()).min()
    }

    pub(crate) fn last_own(&self, window: Window) -> Option<Timestamp> {
        self.own(window).filter_map(|mut own| own.next_back()).max()
    }

    fn own(
        &self,
        window: Window,
    ) -> impl Iterator<Item = impl DoubleEndedIterator<Item = Timestamp>> {
        not_among(&self.schedules, &self.mirror).map(move |schedule| {
            schedule
                .firings(window)
                .filter(|&at| !any_fires(&self.mirror, at))
        })
    }
}

fn any_fires<'a>(schedules: impl IntoIterator<Item = &'a Schedule>, at: Timestamp) -> bool {
    schedules.into_iter().any(|schedule| schedule.fires_at(at))
}

/// Nearly every mirror repeats a route's schedule exactly, and then no firing need be listed.
fn not_among<'a>(these: &'a [Schedule], those: &[Schedule]) -> impl Iterator<Item = &'a Schedule> {
    these.iter().filter(|schedule| !those.contains(schedule))
}

/// A firing of `these` that `those` lack.
fn first_missing(these: &[Schedule], those: &[Schedule], after: Timestamp) -> Option<Timestamp> {
    not_among(these, those)
        .flat_map(|schedule| schedule.firings_after(after).take(SAMPLE))
        .find(|&at| !any_fires(those, at))
}

/// Counts the instants at which any of `schedules` fires. The densest is never listed.
fn count_together<'a>(schedules: impl IntoIterator<Item = &'a Schedule>, window: Window) -> u64 {
    let mut schedules = Vec::from_iter(schedules);
    schedules.sort_by_cached_key(|schedule| Reverse(schedule.count(window)));
    let added = |(place, schedule): (usize, &&Schedule)| match &schedules[..place] {
        [] => schedule.count(window),
        denser if denser.contains(schedule) => 0,
        denser => {
            let new = |at: &Timestamp| !any_fires(denser.iter().copied(), *at);
            schedule.firings(window).filter(new).count() as u64
        }
    };
    schedules.iter().enumerate().map(added).sum()
}
