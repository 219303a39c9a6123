//! The planner against a model that knows every firing by name.
//!
//! The model finds firings by plain arithmetic on seconds, and keeps its own books: it shares no
//! code with the planner or the schedules.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::{Effect, Fate, Plan, Policy, Record, Rules, Tally, Tick, Timetable};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// An expression, its period, and its offset from the epoch, which was a Thursday.
type Beat = (&'static str, i64, i64);

const BEATS: [Beat; 7] = [
    ("*/20 * * * *", 1200, 0),
    ("@every 45m", 2700, 0),
    ("15 * * * *", HOUR, 900),
    ("0 */6 * * *", 6 * HOUR, 0),
    ("0 6,18 * * *", 12 * HOUR, 6 * HOUR),
    ("0 6 * * *", DAY, 6 * HOUR),
    ("0 18 * * FRI", 7 * DAY, DAY + 18 * HOUR),
];

#[test]
fn each_firing_is_delivered_owed_mirrored_expired_or_given_up_and_only_one_of_them() {
    let mut seen = BTreeMap::<End, usize>::new();
    for seed in 0..120 {
        let mut world = World::new(seed);
        (0..40).for_each(|_| world.tick());
        for end in world.ends.into_values() {
            *seen.entry(end).or_default() += 1;
        }
    }
    assert!(
        seen.len() == 4 && seen.values().all(|&n| 500 < n),
        "{seen:?}"
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Delivered,
    Mirrored,
    Expired,
    GivenUp,
}

struct Config {
    schedules: Vec<Beat>,
    mirror: Vec<Beat>,
    rules: Rules,
}

struct World {
    seed: u64,
    rng: Rng,
    config: Config,
    now: i64,
    stored: Record,
    /// Every firing up to here has met its end.
    closed: i64,
    /// The slot being tried, and how many of its calls may have done work.
    tried: (i64, u32),
    ends: BTreeMap<i64, End>,
}

impl Config {
    fn random(rng: &mut Rng) -> Self {
        let mut beats = |count| -> Vec<_> {
            let count = rng.usize(count);
            (0..count)
                .map(|_| BEATS[rng.usize(..BEATS.len())])
                .collect()
        };
        let (schedules, mirror) = (beats(1..4), beats(0..3));
        let parse = |beats: &[Beat]| beats.iter().map(|beat| beat.0.parse().unwrap()).collect();
        let rules = Rules {
            timetable: Timetable::new(parse(&schedules), parse(&mirror)),
            policy: [Policy::Once, Policy::Each, Policy::None][rng.usize(..3)],
            tick: Duration::from_mins([5, 60][rng.usize(..2)]),
            cap: Some(Duration::from_hours([2, 24, 168][rng.usize(..3)])),
            attempts: rng.u32(1..=3),
        };
        Self {
            schedules,
            mirror,
            rules,
        }
    }

    /// The firings in `(since, until]`, and whether each is mirrored.
    fn firings(&self, since: i64, until: i64) -> impl Iterator<Item = (i64, bool)> {
        let fires = |beats: &[Beat], at| {
            beats
                .iter()
                .any(|&(_, period, offset)| at % period == offset)
        };
        let instants = (since / 300 + 1..=until / 300).map(|step| step * 300);
        instants
            .filter(move |&at| fires(&self.schedules, at))
            .map(move |at| (at, fires(&self.mirror, at)))
    }

    fn own(&self, since: i64, until: i64) -> Vec<i64> {
        let own = self.firings(since, until).filter(|(_, mirrored)| !mirrored);
        own.map(|(at, _)| at).collect()
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let now = 1_780_000_000 + rng.i64(0..7 * DAY);
        Self {
            seed,
            config: Config::random(&mut rng),
            rng,
            now,
            stored: Record::new(time(now)),
            closed: now,
            tried: (0, 0),
            ends: BTreeMap::new(),
        }
    }

    fn tick(&mut self) {
        if self.rng.u8(..10) == 0 {
            self.config = Config::random(&mut self.rng);
        }
        let longest = [1, 600, 600, 7 * HOUR, 7 * HOUR, 2 * DAY, 21 * DAY][self.rng.usize(..7)];
        self.now += self.rng.i64(1..=longest);
        if self.rng.bool() {
            self.now += 300 - self.now % 300;
        }
        let rules = self.config.rules.clone();
        let mut plan = Plan::new(&rules, Some(self.stored.clone()), &Tick::at(time(self.now)));
        if self.crashes() {
            return;
        }

        assert_eq!(plan.has_moved(), plan.record != self.stored);
        let mut tally = self.pass_over_what_cannot_be_sent();
        let mut owed = self.config.own(self.closed, self.now);
        loop {
            if owed.is_empty() {
                self.close(self.now, End::Mirrored);
            }
            tally.owed = owed.len() as u64;
            assert_eq!(plan.tally, tally, "seed {}", self.seed);
            self.store(&plan);

            let covered = if rules.policy == Policy::Each {
                owed.len().min(1)
            } else {
                owed.len()
            };
            let expected = owed[..covered]
                .last()
                .map(|&slot| (time(slot), covered as u64));
            let call = plan.next_call();
            assert_eq!(
                call.map(|call| (call.slot, call.firings)),
                expected,
                "seed {}",
                self.seed
            );
            let Some(call) = call else { return };

            let slot = call.slot.as_second();
            self.tried = (
                slot,
                if self.tried.0 == slot {
                    self.tried.1 + 1
                } else {
                    1
                },
            );
            assert!(self.tried.1 <= rules.attempts, "seed {}", self.seed);
            plan.charge(call);
            self.store(&plan);
            if self.crashes() {
                return;
            }

            let effect =
                [Effect::Done, Effect::Done, Effect::Refused, Effect::Unknown][self.rng.usize(..4)];
            let fate = plan.settle(call, effect);
            if effect == Effect::Done {
                assert_eq!(fate, Fate::Delivered);
                tally.delivered += self.close(slot, End::Delivered);
            } else if effect == Effect::Unknown && self.tried.1 == rules.attempts {
                assert_eq!(fate, Fate::GivenUp);
                tally.given_up += self.close(slot, End::GivenUp);
            } else {
                assert_eq!(
                    (fate, plan.tally),
                    (Fate::Owed, tally),
                    "seed {}",
                    self.seed
                );
                self.tried.1 -= u32::from(effect == Effect::Refused);
                return self.store(&plan);
            }
            owed.drain(..covered);
        }
    }

    fn pass_over_what_cannot_be_sent(&mut self) -> Tally {
        let Rules {
            policy,
            tick,
            cap,
            attempts,
            ..
        } = self.config.rules;
        let cap = cap.unwrap();
        let all = self.config.firings(self.closed, self.now);
        let mirrored = all.filter(|(_, mirrored)| *mirrored).count() as u64;
        let spent = if attempts <= self.tried.1 {
            self.tried.0
        } else {
            0
        };
        let reach = if policy == Policy::None {
            tick.min(cap)
        } else {
            cap
        };
        Tally {
            mirrored,
            given_up: self.close(spent, End::GivenUp),
            expired: self.close(self.now - reach.as_secs() as i64, End::Expired),
            ..Tally::default()
        }
    }

    /// Ends the open firings up to `until`, and returns how many were the route's own.
    fn close(&mut self, until: i64, end: End) -> u64 {
        let mut own = 0;
        for (at, mirrored) in self.config.firings(self.closed, until) {
            let earlier = self
                .ends
                .insert(at, if mirrored { End::Mirrored } else { end });
            assert_eq!(
                earlier,
                None,
                "seed {}: {} ended twice",
                self.seed,
                time(at)
            );
            own += u64::from(!mirrored);
        }
        self.closed = self.closed.max(until);
        own
    }

    /// What is owed is what lies after the cursor, so the cursor must part the ended from the rest.
    fn store(&mut self, plan: &Plan) {
        assert_eq!(plan.record.cursor, time(self.closed), "seed {}", self.seed);
        self.stored = serde_json::from_str(&serde_json::to_string(&plan.record).unwrap()).unwrap();
    }

    fn crashes(&mut self) -> bool {
        self.rng.u8(..8) == 0
    }
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}
