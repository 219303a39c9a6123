//! A job's firings: those of all its schedules, split between this runner and a mirror.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::{CatchUp, Jitter, Schedule, Window, timestamp};

/// How many firings of a schedule stand for all of them: over four years of a daily one.
const SAMPLE: usize = 1500;

/// When a job fires. A *mirror* is another scheduler that makes some of its firings, and the rest
/// are the job's *own*. The default never fires.
#[derive(Clone, Debug, Default)]
pub struct Timetable {
    schedules: Vec<Schedule>,
    mirror: Vec<Schedule>,
    sub_daily: bool,
    default_cap: OnceLock<Duration>,
    written: OnceLock<Written>,
}

/// How many firings lie in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    /// Those that this runner makes.
    pub own: u64,
    /// Those that the mirror makes.
    pub mirrored: u64,
}

/// A timetable as it is stored. Every copy of every record has one, so they share it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Texts", into = "Texts")]
pub(crate) struct Written(Arc<Texts>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Texts {
    schedules: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mirror: Vec<String>,
}

impl Written {
    /// That of one schedule, with no mirror.
    pub(crate) fn of(schedule: &str) -> Self {
        let (schedules, mirror) = (vec![schedule.to_owned()], Vec::new());
        Self::from(Texts { schedules, mirror })
    }
}

impl Timetable {
    /// How long after its slot the mirror may make a firing: Vercel's Hobby plan promises only the hour.
    pub const MIRROR_LAG: Duration = Duration::from_hours(1);

    /// Times at which several of `schedules` fire are one firing.
    pub fn new(schedules: Vec<Schedule>, mirror: Vec<Schedule>) -> Self {
        Self {
            sub_daily: Schedule::is_sub_daily_together(&schedules),
            schedules,
            mirror,
            ..Self::default()
        }
    }

    /// When the job fires.
    pub fn schedules(&self) -> &[Schedule] {
        &self.schedules
    }

    /// When the mirror does.
    pub fn mirror(&self) -> &[Schedule] {
        &self.mirror
    }

    /// Whether it fires more than once a day.
    pub fn is_sub_daily(&self) -> bool {
        self.sub_daily
    }

    /// A jitter of `most`, or of the shortest gap of a schedule if that is less.
    pub fn jitter(&self, most: Duration) -> Jitter {
        let fitted = self.schedules.iter().flat_map(|schedule| {
            Jitter::new(most, schedule).or_else(|error| Jitter::new(error.shortest_gap, schedule))
        });
        (fitted.min_by_key(|jitter| Jitter::max(*jitter))).unwrap_or_default()
    }

    /// A day, or the longest gap if that is longer, so that clamping cannot drop the job.
    pub(crate) fn default_cap(&self) -> Duration {
        *self
            .default_cap
            .get_or_init(|| CatchUp::default_cap_together(&self.schedules))
    }

    pub(crate) fn written(&self) -> &Written {
        let texts = |schedules: &[Schedule]| schedules.iter().map(Schedule::to_string).collect();
        self.written.get_or_init(|| {
            Written::from(Texts {
                schedules: texts(&self.schedules),
                mirror: texts(&self.mirror),
            })
        })
    }

    /// The slot that a tick at `now` is only just too early for. Missing it could cost a whole
    /// period, so it is worth a short wait unless the job fires again within the hour.
    pub(crate) fn imminent(&self, now: Timestamp) -> Option<Timestamp> {
        let slot = self.first_own(Window::new(now, timestamp::add(now, CatchUp::EARLY_TICK)))?;
        let next = self.next_after(slot).unwrap_or(Timestamp::MAX);
        (Duration::from_hours(1) <= timestamp::age(slot, next)).then_some(slot)
    }

    /// Whether `other` makes the same of `window`, however it is spelled.
    pub(crate) fn agrees(&self, other: &Self, window: Window) -> bool {
        let facts = |of: &Self| (of.count(window), of.first_own(window), of.last_own(window));
        facts(self) == facts(other)
    }

    /// Whether the mirror makes every firing after `now`.
    pub fn is_wholly_mirrored(&self, now: Timestamp) -> bool {
        !self.mirror.is_empty() && first_missing(&self.schedules, &self.mirror, now).is_none()
    }

    /// A time after `now` at which the mirror fires and the job does not.
    pub fn stray_mirror_firing(&self, now: Timestamp) -> Option<Timestamp> {
        first_missing(&self.mirror, &self.schedules, now)
    }

    /// The next firing, whoever makes it.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let each = self.schedules.iter();
        each.filter_map(|schedule| schedule.next_after(after)).min()
    }

    /// How many firings lie in `window`.
    pub fn count(&self, window: Window) -> Count {
        let all = match &self.schedules[..] {
            _ if window.is_empty() => 0,
            [only] => only.count(window),
            several => count_together(several, window),
        };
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

    /// How many firings in `window` the mirror makes.
    pub(crate) fn mirrored(&self, window: Window) -> u64 {
        match self.mirror[..] {
            [] => 0,
            _ => self.count(window).mirrored,
        }
    }

    /// The earliest own firing in `window`.
    pub fn first_own(&self, window: Window) -> Option<Timestamp> {
        self.own(window).filter_map(|mut own| own.next()).min()
    }

    /// The latest firing up to `time`, whoever makes it.
    pub(crate) fn last_at_or_before(&self, time: Timestamp) -> Option<Timestamp> {
        let each = self.schedules.iter();
        each.filter_map(|one| one.last_at_or_before(time)).max()
    }

    /// The latest own firing in `window`.
    pub fn last_own(&self, window: Window) -> Option<Timestamp> {
        self.last_of_each(window).max()
    }

    /// Each schedule's latest own firing in `window`.
    pub(crate) fn last_of_each(&self, window: Window) -> impl Iterator<Item = Timestamp> {
        self.own(window).filter_map(|mut own| own.next_back())
    }

    pub(crate) fn last_mirrored(&self, window: Window) -> Option<Timestamp> {
        let shared = |at: &Timestamp| any_fires(&self.schedules, *at);
        let each = self.mirror.iter();
        each.filter_map(|schedule| schedule.firings(window).rfind(shared))
            .max()
    }

    fn own(
        &self,
        window: Window,
    ) -> impl Iterator<Item = impl DoubleEndedIterator<Item = Timestamp>> {
        // A plan asks about many windows, and most are empty.
        let schedules = if window.is_empty() {
            &[][..]
        } else {
            &self.schedules
        };
        not_among(schedules, &self.mirror).map(move |schedule| {
            schedule
                .firings(window)
                .filter(|&at| !any_fires(&self.mirror, at))
        })
    }
}

impl From<Texts> for Written {
    fn from(texts: Texts) -> Self {
        Self(Arc::new(texts))
    }
}

impl From<Written> for Texts {
    fn from(written: Written) -> Self {
        Arc::unwrap_or_clone(written.0)
    }
}

impl From<&Written> for Timetable {
    fn from(Written(written): &Written) -> Self {
        // A zone may have been withdrawn since; then its firings cannot be counted.
        let parse = |texts: &[String]| texts.iter().flat_map(|text| text.parse()).collect();
        Self::new(parse(&written.schedules), parse(&written.mirror))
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
