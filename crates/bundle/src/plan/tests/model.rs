//! Any bundle, durations, outcomes and tick gaps, judged by sums made here.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use timewindow_runner::CatchUp;

use super::super::Stamp;
use super::*;
use Status::{Blocked, Deferred, Ran, Skipped};

const MOST_SECTIONS: usize = 8;

/// A bundle that passes the gate, and the ticks that it gets.
#[derive(Clone, Debug)]
struct Model {
    grace: u64,
    store_timeout: u64,
    largest_timeout: u64,
    parallel: u32,
    /// Each depends only on those before it here.
    sections: Vec<Shape>,
    /// The file declares them from this one on, and then the rest.
    rotation: Index,
    ticks: Vec<Luck>,
}

#[derive(Clone, Debug)]
struct Shape {
    timeout: Share,
    depends_on: Vec<Index>,
    cadence: Cadence,
    keyed: bool,
}

/// What befalls one tick.
#[derive(Clone, Debug)]
struct Luck {
    /// Seconds since the last one ended.
    gap: u64,
    preflight: Share,
    /// For each section: its exit code or a timeout, how long it takes, and whether it stamps its key.
    runs: Vec<(Option<i32>, Share, bool)>,
}

/// In hundredths.
#[derive(Clone, Copy, Debug)]
struct Share(u32);

impl Share {
    fn of(self, whole: Duration) -> Duration {
        whole * self.0 / 100
    }
}

/// Often the whole, since that is where the faults are.
fn share() -> impl Strategy<Value = Share> {
    prop_oneof![1..=100_u32, Just(100)].prop_map(Share)
}

fn models(most_dependencies: usize, codes: &'static [Option<i32>]) -> impl Strategy<Value = Model> {
    let cadence = prop_oneof![
        1 => Just(Cadence::EveryTick),
        1 => Just(scheduled("0 * * * *").cadence),
        2 => (60..20_000_u64).prop_map(|seconds| Cadence::Interval(secs(seconds))),
    ];
    let shape = (
        share(),
        vec(any::<Index>(), 0..=most_dependencies),
        cadence,
        any::<bool>(),
    )
        .prop_map(|(timeout, depends_on, cadence, keyed)| Shape {
            timeout,
            depends_on,
            cadence,
            keyed,
        });
    let gap = prop_oneof![1..=60_u64, 1..=600_u64, 1..=7200_u64, 1..=1_209_600_u64];
    let run = (select(codes), share(), prop::bool::weighted(0.75));
    let luck = (gap, share(), vec(run, MOST_SECTIONS)).prop_map(|(gap, preflight, runs)| Luck {
        gap,
        preflight,
        runs,
    });
    let limits = (0..20_u64, 1..6_u64, 10..600_u64, select(&[1, 1, 2, 4][..]));
    (
        limits,
        vec(shape, 1..=MOST_SECTIONS),
        any::<Index>(),
        vec(luck, 1..40),
    )
        .prop_map(
            |((grace, store_timeout, largest_timeout, parallel), sections, rotation, ticks)| {
                Model {
                    grace,
                    store_timeout,
                    largest_timeout,
                    parallel,
                    sections,
                    rotation,
                    ticks,
                }
            },
        )
}

const ANYTHING: &[Option<i32>] = &[Some(0), Some(0), Some(0), Some(75), Some(75), Some(1), None];

impl Model {
    fn limit(&self) -> Duration {
        secs(self.largest_timeout + self.grace + 3 * self.store_timeout)
    }

    /// The shapes, in the order of the file.
    fn declared(&self) -> Vec<(&Shape, Vec<usize>)> {
        let count = self.sections.len();
        let shift = self.rotation.index(count);
        let mut declared = Vec::from_iter(self.sections.iter().enumerate().map(|(rank, shape)| {
            let earlier = shape.depends_on.iter().filter(|_| rank != 0);
            let places = earlier.map(|pick| (pick.index(rank) + count - shift) % count);
            (shape, places.collect())
        }));
        declared.rotate_left(shift);
        declared
    }

    fn world(&self, amend: impl Fn(&Shape, &mut Section)) -> World {
        let sections = self.declared().into_iter().map(|(shape, depends_on)| {
            let mut section = with_cadence(shape.cadence.clone(), 0, &depends_on);
            spec(&mut section).timeout = shape.timeout.of(secs(self.largest_timeout));
            amend(shape, &mut section);
            section
        });
        let budget = Budget::new(self.limit())
            .with_kill_grace(secs(self.grace))
            .with_store_timeout(secs(self.store_timeout));
        World::new(Some(budget), self.parallel, sections)
    }

    /// Plays the tick that comes after `now`, and moves `now` to its end.
    fn tick(
        &self,
        world: &mut World,
        now: &mut Timestamp,
        luck: &Luck,
        child: impl FnMut(usize, Timestamp, Duration) -> (Exited, Duration),
    ) -> Played {
        *now += secs(luck.gap);
        world.preflight = luck.preflight.of(secs(3 * self.store_timeout));
        let played = world.play(*now, child);
        *now += played.took;
        played
    }

    /// Plays every tick, with each run as its luck has it.
    fn play(&self, mut world: World) -> Vec<Played> {
        let mut now = at(0);
        let play = |luck: &Luck| {
            self.tick(
                &mut world,
                &mut now,
                luck,
                |section, _, allowed| match luck.runs[section] {
                    (Some(code), share, _) => (Exited::Code(code), share.of(allowed)),
                    (None, share, _) => (Exited::TimedOut, allowed + share.of(secs(self.grace))),
                },
            )
        };
        self.ticks.iter().map(play).collect()
    }

    /// Checks that no section has a `waiting` status for as many ticks in a row as there are sections.
    fn check_waits(&self, waiting: &[Status]) {
        let mut waits = vec![0; self.sections.len()];
        for played in self.play(self.world(|_, _| {})) {
            for (waited, status) in waits.iter_mut().zip(played.statuses()) {
                *waited = if waiting.contains(&status) {
                    *waited + 1
                } else {
                    0
                };
                assert!(*waited < self.sections.len(), "it waited {waited} ticks");
            }
        }
    }
}

proptest! {
    #[test]
    fn no_child_outlives_the_budget_and_whoever_goes_first_is_admitted(
        model in models(2, ANYTHING),
        catch_up in select(&[CatchUp::Once, CatchUp::Each][..]),
    ) {
        let world = model.world(|_, section| spec(section).catch_up = catch_up);
        let sections = world.bundle.sections.clone();
        for played in model.play(world) {
            prop_assert!(played.took <= model.limit());
            for &(section, elapsed, allowed) in &played.starts {
                prop_assert_eq!(allowed, sections[section].spec.timeout);
                prop_assert!(elapsed + allowed + secs(model.grace) <= model.limit());
            }
            prop_assert!(!played.starts.is_empty() || !played.statuses().contains(&Deferred));
        }
    }

    #[test]
    fn each_of_n_sections_starts_within_n_ticks_of_being_deferred(model in models(3, ANYTHING)) {
        model.check_waits(&[Deferred]);
    }

    #[test]
    fn waiting_for_a_producer_and_then_for_time_stays_within_n_ticks(model in models(1, &[Some(0)])) {
        model.check_waits(&[Deferred, Blocked]);
    }

    #[test]
    fn a_consumer_never_starts_after_its_producer_has_failed_in_that_tick(model in models(3, ANYTHING)) {
        let (declared, mut before) = (model.declared(), vec![Skipped; model.sections.len()]);
        for played in model.play(model.world(|_, _| {})) {
            let (order, statuses) = (played.order(), played.statuses());
            for (place, &consumer) in order.iter().enumerate() {
                for &producer in &declared[consumer].1 {
                    let has_failed = order[..place].contains(&producer) && statuses[producer].is_failure();
                    let was_queued = before[consumer] == Deferred && !has_failed;
                    prop_assert!(was_queued || matches!(statuses[producer], Ran | Skipped));
                }
            }
            before = statuses;
        }
    }

    #[test]
    fn data_cannot_age_without_bound_under_exit_0(model in models(2, &[Some(0), Some(75), Some(75)])) {
        let mut world = model.world(|shape, section| section.keys.freshness = Vec::from_iter(shape.keyed.then(|| "key".to_owned())));
        let (shapes, count, mut now) = (model.declared(), model.sections.len(), at(0));
        // The truth: when each section last made data, and its green ticks in a row since it was overdue.
        let (mut made, mut excused, mut stamps) = (vec![None; count], vec![0; count], vec![Stamp::Missing; count]);
        // With no data yet, age counts from the last false claim, which turned a tick red itself.
        let (mut claimed, mut first_due) = (vec![None; count], vec![None; count]);
        for luck in &model.ticks {
            for (section, known) in world.known.iter_mut().enumerate() {
                known.published.clock = shapes[section].0.keyed.then_some(stamps[section]);
            }
            let before = made.clone();
            let played = model.tick(&mut world, &mut now, luck, |section, now, allowed| {
                // Jobs stamp and then give up, and claim success without stamping.
                let (code, share, stamped) = luck.runs[section];
                if stamped {
                    stamps[section] = Stamp::At(now);
                }
                if code == Some(0) && (stamped || !shapes[section].0.keyed) {
                    made[section] = Some(now);
                } else if code == Some(0) {
                    claimed[section] = Some(now);
                }
                (Exited::Code(code.unwrap()), share.of(allowed))
            });
            for (section, (shape, _)) in shapes.iter().enumerate() {
                first_due[section] = first_due[section].or(played.outcomes[section].due.as_ref().map(|_| now));
                let since = made[section].or(claimed[section]).or(first_due[section]).unwrap_or(now);
                let period = match shape.cadence {
                    Cadence::EveryTick => None,
                    Cadence::Interval(interval) => Some(interval),
                    Cadence::Schedule(_) => Some(secs(3600)),
                };
                let overdue = period.is_none_or(|period| since + 2 * period < now - played.took);
                let is_excused = played.verdict.is_green() && overdue && made[section] == before[section];
                excused[section] = if is_excused { excused[section] + 1 } else { 0 };
                // One miss passes, or two without a cadence; a false claim shows a tick later.
                let allowed = 1 + usize::from(period.is_none()) + usize::from(shape.keyed);
                prop_assert!(excused[section] <= allowed, "s{section} at {now}");
            }
        }
    }

    #[test]
    fn one_exit_75_in_a_healthy_bundle_never_turns_a_tick_red(
        model in models(2, &[Some(0)]),
        fault in 0..40_usize,
    ) {
        // Healthy: after any others, in their usual time, each section still fits.
        let spare = secs(model.largest_timeout);
        let usual = spare / 4 / model.sections.len() as u32;
        let mut world = model.world(|_, section| {
            spec(section).timeout = section.spec.timeout.clamp(usual, spare * 3 / 4);
        });
        let (mut now, mut runs) = (at(0), 0..);
        for luck in &model.ticks {
            let played = model.tick(&mut world, &mut now, luck, |section, _, allowed| {
                let (code, most) = if runs.next() == Some(fault) { (75, allowed) } else { (0, usual) };
                (Exited::Code(code), luck.runs[section].1.of(most))
            });
            prop_assert_eq!(played.verdict, Verdict::Ok);
        }
    }
}
