//! Random bundles, durations, outcomes and tick gaps, judged by sums made here.

use fastrand::Rng;
use timewindow::{Schedule, Zone};

use super::super::Stamp;
use super::*;
use Status::{Blocked, Deferred, Ran, Skipped};

const SEEDS: u64 = 400;
const TICKS: usize = 40;

/// A random bundle that passes the gate, and a clock that jumps from tick to tick.
struct Model {
    random: Rng,
    world: World,
    limit: Duration,
    grace: Duration,
    headroom: Duration,
    /// Of each section that has a cadence: its interval, or the time between its firings.
    periods: Vec<Option<Duration>>,
    now: Timestamp,
}

impl Model {
    fn new(seed: u64, most_dependencies: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let (grace, store_timeout) = (random.u64(0..20), random.u64(1..6));
        let largest = random.u64(10..600);
        let limit = secs(largest + grace + 3 * store_timeout);
        let mut order = Vec::from_iter(0..random.usize(1..9));
        random.shuffle(&mut order);
        let (mut sections, mut periods) =
            (vec![section(0, &[]); order.len()], vec![None; order.len()]);
        for (rank, &index) in order.iter().enumerate() {
            let timeout = if random.bool() {
                largest
            } else {
                random.u64(1..=largest)
            };
            let count = random.usize(0..=most_dependencies);
            let depends_on = random.choose_multiple(order[..rank].iter().copied(), count);
            let interval = secs(random.u64(60..20_000));
            let (cadence, period) = match random.u8(0..4) {
                0 => (Cadence::EveryTick, None),
                1 => (
                    Cadence::Schedule(Schedule::parse("0 * * * *", &Zone::utc()).unwrap()),
                    Some(secs(3600)),
                ),
                _ => (Cadence::Interval(interval), Some(interval)),
            };
            (sections[index], periods[index]) = (
                Section {
                    cadence,
                    ..section(timeout, &depends_on)
                },
                period,
            );
        }
        let budget = Budget::new(limit)
            .with_kill_grace(secs(grace))
            .with_store_timeout(secs(store_timeout));
        let world = World::new(Some(budget), [1, 1, 2, 4][random.usize(0..4)], sections);
        Self {
            random,
            world,
            limit,
            grace: secs(grace),
            headroom: secs(3 * store_timeout),
            periods,
            now: at(0),
        }
    }

    /// The next tick, from one second to a fortnight after the last one ended.
    fn tick(
        &mut self,
        mut child: impl FnMut(&mut Rng, usize, Timestamp, Duration) -> (Exited, Duration),
    ) -> Played {
        let longest_gap = [60, 600, 7200, 1_209_600][self.random.usize(0..4)];
        self.now += secs(self.random.u64(1..=longest_gap));
        self.world.preflight = up_to(&mut self.random, self.headroom);
        let played = self.world.play(self.now, |section, now, allowed| {
            child(&mut self.random, section, now, allowed)
        });
        self.now += played.took;
        played
    }

    fn len(&self) -> usize {
        self.periods.len()
    }
}

/// Often exactly `most`, since that is where the faults are.
fn up_to(random: &mut Rng, most: Duration) -> Duration {
    if random.bool() {
        most
    } else {
        most.mul_f64(random.f64())
    }
}

/// Any ending, after as long as that ending can take.
fn anything(random: &mut Rng, allowed: Duration, grace: Duration) -> (Exited, Duration) {
    match random.u8(0..10) {
        0 => (Exited::TimedOut, allowed + up_to(random, grace)),
        1 => (Exited::Code(1), up_to(random, allowed)),
        2..5 => (Exited::Code(75), up_to(random, allowed)),
        _ => (Exited::Code(0), up_to(random, allowed)),
    }
}

#[test]
fn no_child_outlives_the_budget_and_whoever_goes_first_is_admitted() {
    let mut at_the_limit = 0;
    for seed in 0..SEEDS {
        let mut model = Model::new(seed, 2);
        let grace = model.grace;
        for _ in 0..TICKS {
            let played = model.tick(|random, _, _, allowed| anything(random, allowed, grace));
            assert!(played.took <= model.limit, "seed {seed}");
            at_the_limit += usize::from(played.took == model.limit);
            for &(section, elapsed, allowed) in &played.starts {
                assert_eq!(
                    allowed, model.world.plan.sections[section].timeout,
                    "seed {seed}"
                );
                assert!(elapsed + allowed + grace <= model.limit, "seed {seed}");
            }
            assert!(
                !played.starts.is_empty() || !played.statuses().contains(&Deferred),
                "seed {seed}"
            );
        }
    }
    assert!(
        100 < at_the_limit,
        "the model reaches the edge only {at_the_limit} times"
    );
}

/// Checks that no section has a `waiting` status for as many ticks in a row as there are sections.
fn check_waits(most_dependencies: usize, waiting: &[Status], succeed: bool) {
    let mut at_the_bound = 0;
    for seed in 0..SEEDS {
        let mut model = Model::new(seed, most_dependencies);
        let (grace, mut waits) = (model.grace, vec![0; model.len()]);
        for _ in 0..TICKS {
            let played = model.tick(|random, _, _, allowed| {
                if succeed {
                    (Exited::Code(0), up_to(random, allowed))
                } else {
                    anything(random, allowed, grace)
                }
            });
            for (waited, status) in waits.iter_mut().zip(played.statuses()) {
                *waited = if waiting.contains(&status) {
                    *waited + 1
                } else {
                    0
                };
                assert!(
                    *waited < model.len(),
                    "seed {seed}: {waited} ticks among {} sections",
                    model.len()
                );
                at_the_bound += usize::from(3 < model.len() && *waited + 1 == model.len());
            }
        }
    }
    assert!(0 < at_the_bound, "the model never reaches the bound");
}

#[test]
fn each_of_n_sections_starts_within_n_ticks_of_being_deferred() {
    check_waits(3, &[Deferred], false);
}

#[test]
fn waiting_for_a_producer_and_then_for_time_stays_within_n_ticks() {
    check_waits(1, &[Deferred, Blocked], true);
}

#[test]
fn a_consumer_never_starts_after_its_producer_has_failed_in_that_tick() {
    for seed in 0..SEEDS {
        let mut model = Model::new(seed, 3);
        let (grace, mut before) = (model.grace, vec![Skipped; model.len()]);
        for _ in 0..TICKS {
            let played = model.tick(|random, _, _, allowed| anything(random, allowed, grace));
            let (order, statuses) = (played.order(), played.statuses());
            for (place, &consumer) in order.iter().enumerate() {
                for &producer in &model.world.plan.sections[consumer].depends_on {
                    let went_first =
                        before[consumer] == Deferred && !order[..place].contains(&producer);
                    assert!(
                        went_first || matches!(statuses[producer], Ran | Skipped),
                        "seed {seed}"
                    );
                }
            }
            before = statuses;
        }
    }
}

#[test]
fn data_cannot_age_without_bound_under_exit_0() {
    let mut stalls = 0;
    for seed in 0..SEEDS {
        let mut model = Model::new(seed, 2);
        let keyed = Vec::from_iter((0..model.len()).map(|_| model.random.bool()));
        for section in (0..model.len()).filter(|&section| keyed[section]) {
            model.world.plan.sections[section].keys.freshness = Some("key".to_owned());
        }
        // The truth: when each section last made data, and its green ticks in a row since it was overdue.
        let mut made = vec![None; model.len()];
        let (mut excused, mut stamps) = (vec![0; model.len()], vec![Stamp::Missing; model.len()]);
        // With no data yet, age counts from the last false claim, which turned a tick red itself.
        let mut claimed = vec![None; model.len()];
        let mut first_tick_end = None;
        for _ in 0..TICKS {
            for (section, known) in model.world.known.iter_mut().enumerate() {
                known.published.clock = keyed[section].then_some(stamps[section]);
            }
            let before = made.clone();
            let played = model.tick(|random, section, now, allowed| {
                // Jobs stamp and then give up, and claim success without stamping.
                let (code, stamped) = ([0, 75, 75][random.usize(0..3)], random.u8(0..4) != 0);
                if stamped {
                    stamps[section] = Stamp::At(now);
                }
                if code == 0 && (stamped || !keyed[section]) {
                    made[section] = Some(now);
                } else if code == 0 {
                    claimed[section] = Some(now);
                }
                (Exited::Code(code), up_to(random, allowed).max(NANOSECOND))
            });
            let (began, first_due) = (
                model.now - played.took,
                *first_tick_end.get_or_insert(model.now),
            );
            for section in 0..model.len() {
                let since = made[section].or(claimed[section]).unwrap_or(first_due);
                let overdue =
                    model.periods[section].is_none_or(|period| since + 2 * period < began);
                let idle = made[section] == before[section];
                excused[section] = if played.verdict.is_green() && overdue && idle {
                    excused[section] + 1
                } else {
                    0
                };
                // One miss passes, or two without a cadence; a false claim shows a tick later.
                let allowed =
                    1 + usize::from(model.periods[section].is_none()) + usize::from(keyed[section]);
                assert!(
                    excused[section] <= allowed,
                    "seed {seed}: s{section} at {began}"
                );
            }
            stalls += usize::from(played.verdict == Verdict::Stalled);
        }
    }
    assert!(100 < stalls, "the model stalls only {stalls} times");
}

#[test]
fn one_exit_75_in_a_healthy_bundle_never_turns_a_tick_red() {
    let mut deferrals = 0;
    for seed in 0..SEEDS {
        let mut model = Model::new(seed, 2);
        // Healthy: after any others, in their usual time, each section still fits.
        let spare = model.limit - model.headroom - model.grace;
        let usual = spare / 4 / model.len() as u32;
        for section in &mut model.world.plan.sections {
            section.timeout = section.timeout.clamp(usual, spare * 3 / 4);
        }
        let mut runs_before_the_fault = Some(model.random.usize(0..TICKS));
        for _ in 0..TICKS {
            let played = model.tick(|random, _, _, allowed| {
                let faulty = runs_before_the_fault == Some(0);
                runs_before_the_fault = runs_before_the_fault.and_then(|runs| runs.checked_sub(1));
                if faulty {
                    (Exited::Code(75), up_to(random, allowed))
                } else {
                    (Exited::Code(0), up_to(random, usual))
                }
            });
            assert_eq!(played.verdict, Verdict::Ok, "seed {seed}");
            deferrals += usize::from(played.statuses().contains(&Deferred));
        }
    }
    assert!(
        10 < deferrals,
        "the fault defers others only {deferrals} times"
    );
}
