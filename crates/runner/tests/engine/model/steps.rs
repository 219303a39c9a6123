//! What can happen to a set of jobs.

use std::num::NonZero;
use std::time::Duration;

use proptest::prelude::*;
use proptest::{collection, option, sample};
use timewindow::Backoff;
use timewindow_runner::{Cap, CatchUp, End, Spec, Timetable};

use crate::faulty::Fault;

pub(crate) const PERIOD: i64 = 300;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// An expression, its period, and its offset from the epoch, which was a Thursday.
type Beat = (&'static str, i64, i64);

const BEATS: [Beat; 7] = [
    ("0 6 * * *", DAY, 6 * HOUR),
    ("0 * * * *", HOUR, 0),
    ("*/30 * * * *", 1800, 0),
    ("@every 45m", 2700, 0),
    ("0 */6 * * *", 6 * HOUR, 0),
    ("0 6,18 * * *", 12 * HOUR, 6 * HOUR),
    ("0 18 * * FRI", 7 * DAY, DAY + 18 * HOUR),
];

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// After `gap` seconds; with `early`, that long before the next full hour.
    Tick {
        gap: i64,
        early: Option<i64>,
        hosts: Vec<Host>,
    },
    Retry(Host),
    SetBack(i64),
    Edit(usize, Config),
    Rename(usize),
    /// Of one job or all. A length of 0 resumes.
    Pause {
        job: Option<usize>,
        length: Option<i64>,
    },
    Dismiss(usize),
}

/// One process's tick.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    /// Seconds after the first host's.
    pub(crate) delay: u64,
    pub(crate) concurrency: usize,
    /// What becomes of its writes, in order.
    pub(crate) faults: Vec<Fault>,
    /// How its runs end, and after how many seconds.
    pub(crate) endings: Vec<(End, u64)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    schedules: Vec<Beat>,
    mirror: Vec<Beat>,
    pub(crate) catch_up: CatchUp,
    pub(crate) cap: Cap,
    attempts: u32,
    backoff: u64,
    pub(crate) enabled: bool,
}

impl Config {
    pub(crate) fn spec(&self, name: &str) -> Spec {
        let parse = |beats: &[Beat]| beats.iter().map(|beat| beat.0.parse().unwrap()).collect();
        let timetable = Timetable::new(parse(&self.schedules), parse(&self.mirror));
        Spec {
            catch_up: self.catch_up,
            cap: self.cap,
            attempts: NonZero::new(self.attempts).unwrap(),
            backoff: Backoff::new(Duration::from_secs(self.backoff)),
            enabled: self.enabled,
            ..Spec::new(name, timetable, Duration::from_mins(1))
        }
    }

    /// The firings in `(since, until]`, and whether each is mirrored.
    pub(crate) fn firings(&self, since: i64, until: i64) -> impl Iterator<Item = (i64, bool)> {
        let fires = |beats: &[Beat], at| {
            beats
                .iter()
                .any(|&(_, period, offset)| at % period == offset)
        };
        let instants = (since / 900 + 1..=until / 900).map(|step| step * 900);
        instants
            .filter(move |&at| fires(&self.schedules, at))
            .map(move |at| (at, fires(&self.mirror, at)))
    }
}

pub(crate) fn config() -> impl Strategy<Value = Config> {
    let beats = |count| collection::vec(sample::select(&BEATS[..]), count);
    let hours = Duration::from_hours;
    let caps = vec![
        Cap::Derived,
        Cap::Limit(hours(30)),
        Cap::UselessAfter(hours(2)),
    ];
    (
        (beats(1..3), prop_oneof![3 => beats(0..1), 1 => beats(1..3)]),
        sample::select(&[CatchUp::Once, CatchUp::Each, CatchUp::None][..]),
        sample::select(caps),
        1..=3u32,
        sample::select(&[0, 30][..]),
        prop::bool::weighted(0.9),
    )
        .prop_map(
            |((schedules, mirror), catch_up, cap, attempts, backoff, enabled)| Config {
                schedules,
                mirror,
                catch_up,
                cap,
                attempts,
                backoff,
                enabled,
            },
        )
}

fn host() -> impl Strategy<Value = Host> {
    use End::{Abandoned, Done, Failed, Interrupted, Postponed, Refused};
    use Fault::{DieAfter, DieBefore, Outage, Refuse, Unanswered};
    let fault = sample::select(&[DieBefore, DieAfter, Refuse, Unanswered, Outage][..]);
    let faults = (0..6usize, fault)
        .prop_map(|(sound, fault)| [vec![Fault::None; sound], vec![fault]].concat());
    let ending = sample::select(&[Done, Failed, Refused, Postponed, Abandoned, Interrupted][..]);
    (
        sample::select(&[0, 1, 30][..]),
        1..=2usize,
        prop_oneof![2 => Just(Vec::new()), 1 => faults],
        collection::vec((ending, sample::select(&[0, 0, 0, 40][..])), 0..3),
    )
        .prop_map(|(delay, concurrency, faults, endings)| Host {
            delay,
            concurrency,
            faults,
            endings,
        })
}

pub(crate) fn step() -> impl Strategy<Value = Step> {
    let gap = prop_oneof![3 => 1..60i64, 3 => 1..HOUR, 3 => 1..7 * HOUR, 1 => 1..3 * DAY];
    let hosts = prop_oneof![4 => collection::vec(host(), 1), 1 => collection::vec(host(), 2)];
    let length = prop_oneof![Just(Some(0)), Just(None), (1..DAY).prop_map(Some)];
    prop_oneof![
        24 => (gap, option::weighted(0.2, 0..8i64), hosts).prop_map(|(gap, early, hosts)| Step::Tick { gap, early, hosts }),
        1 => host().prop_map(Step::Retry),
        2 => prop_oneof![3 => 1..PERIOD, 1 => 1..6 * HOUR].prop_map(Step::SetBack),
        2 => (0..2usize, config()).prop_map(|(job, config)| Step::Edit(job, config)),
        1 => (0..2usize).prop_map(Step::Rename),
        2 => (option::of(0..2usize), length).prop_map(|(job, length)| Step::Pause { job, length }),
        1 => (0..2usize).prop_map(Step::Dismiss),
    ]
}
