//! Times this crate beside croner, cron and saffron, and prints the ratios of that one run.
//!
//! Each ratio is a geometric mean over the expressions, against whichever peer is fastest on each.
//! The word `detail` as an argument adds a line for every expression.

mod expressions;
mod libraries;
mod measure;

use chrono::Utc;
use expressions::{KINDS, ordinary};
use libraries::{Cron, CronerChrono, CronerJiff, Saffron, Timewindow};
use measure::{Contender, Query, Timing, fastest, resident_bytes};
use timewindow::{Schedule, Zone, ZoneError};

const ORDINARY: usize = 300;
const DISTINCT: usize = 100_000;

/// This crate first, then its peers.
type Contenders = Vec<Box<dyn Contender>>;

fn main() -> Result<(), ZoneError> {
    let detail = std::env::args().any(|argument| argument == "detail");
    let (zone, tz) = (
        Zone::named("America/New_York")?,
        chrono_tz::America::New_York,
    );
    let in_utc: Contenders = vec![
        Box::new(Timewindow(Zone::utc())),
        Box::new(CronerJiff(Zone::utc())),
        Box::new(CronerChrono(Utc)),
        Box::new(Cron(Utc)),
        Box::new(Saffron),
    ];
    let in_zone: Contenders = vec![
        Box::new(Timewindow(zone.clone())),
        Box::new(CronerJiff(zone.clone())),
        Box::new(CronerChrono(tz)),
        Box::new(Cron(tz)),
    ];

    let mut random = fastrand::Rng::with_seed(1);
    // From 2020 to 2040, and too many for the branch predictor to learn.
    let seconds: Vec<_> = (0..DISTINCT)
        .map(|_| random.i64(1_577_836_800..2_208_988_800))
        .collect();
    let distinct = ordinary(DISTINCT, &mut random);
    report_size_and_parsing(&in_utc, &distinct);
    report_gaps(&zone);

    let kinds = KINDS.map(|text| vec![text.to_owned()]);
    let usual = ordinary(ORDINARY, &mut random).into_iter();
    let usual = Vec::from_iter(usual.map(|text| vec![text]));
    let distinct = [distinct];
    let rows = [
        ("next_after", Query::Next, &usual[..], 20_000, [8, 10]),
        (
            "last_at_or_before",
            Query::Previous,
            &usual[..50],
            20_000,
            [7, 8],
        ),
        ("count over a year", Query::CountYear, &kinds, 3, [50, 100]),
        (
            "next_after, 100,000 schedules",
            Query::Next,
            &distinct,
            DISTINCT,
            [2, 10],
        ),
    ];
    println!(
        "\n{:32}{:18}{:>12}{:>15}{:>9}{:>8}",
        "query", "zone", "timewindow", "fastest peer", "ratio", "target"
    );
    for (label, query, workloads, instants, targets) in rows {
        for ((name, contenders), target) in [("UTC", &in_utc), (zone.name(), &in_zone)]
            .into_iter()
            .zip(targets)
        {
            let races: Vec<_> = workloads
                .iter()
                .map(|texts| race(contenders, query, texts, &seconds[..instants]))
                .collect();
            let ours = geometric_mean(races.iter().map(|(ours, _)| ours.nanos));
            let theirs = geometric_mean(races.iter().map(|(_, theirs)| theirs.nanos));
            let ratio = theirs / ours;
            let verdict = if f64::from(target) <= ratio {
                ""
            } else {
                "  MISSED"
            };
            println!(
                "{label:32}{name:18}{ours:>9.1} ns{theirs:>12.1} ns{ratio:>8.1}x{target:>7}x{verdict}"
            );
            for ((ours, theirs), texts) in races.iter().zip(workloads).filter(|_| detail) {
                print_detail(&texts[0], ours, theirs);
            }
        }
    }
    Ok(())
}

/// This crate's timing, and the fastest peer's.
fn race(
    contenders: &Contenders,
    query: Query,
    expressions: &[String],
    seconds: &[i64],
) -> (Timing, Timing) {
    let mut timings = contenders
        .iter()
        .map(|contender| contender.time(query, expressions, seconds));
    let ours = timings
        .next()
        .flatten()
        .expect("timewindow reads every expression");
    let theirs = timings.flatten().min_by(|a, b| a.nanos.total_cmp(&b.nanos));
    (ours, theirs.expect("croner reads every expression"))
}

fn print_detail(expression: &str, ours: &Timing, theirs: &Timing) {
    let differing = ours
        .answers
        .iter()
        .zip(&theirs.answers)
        .filter(|(ours, theirs)| ours != theirs)
        .count();
    println!(
        "  {expression:30}{:18}{:>9.1} ns{:>12.1} ns{:>8.1}x  {differing} of {} answers differ",
        theirs.library,
        ours.nanos,
        theirs.nanos,
        theirs.nanos / ours.nanos,
        ours.answers.len(),
    );
}

fn report_size_and_parsing(contenders: &Contenders, expressions: &[String]) {
    // All stay alive, and come first, so that none reuses memory that another has freed.
    let mut kept = Vec::new();
    let mut size = |contender: &dyn Contender| {
        let before = resident_bytes();
        kept.push(contender.parse_all(expressions));
        Some(resident_bytes()?.saturating_sub(before?) / expressions.len())
    };
    let sizes: Vec<_> = contenders
        .iter()
        .map(|contender| size(contender.as_ref()))
        .collect();
    println!(
        "{:18}{:>12}{:>20}",
        "library", "parse", "bytes per schedule"
    );
    for (contender, size) in contenders.iter().zip(sizes) {
        let Timing { library, nanos, .. } = contender.time_parsing(&expressions[..2000]);
        println!(
            "{library:18}{nanos:>9.0} ns{:>20}",
            size.map_or("unknown".to_owned(), |size| size.to_string())
        );
    }
}

fn report_gaps(zone: &Zone) {
    println!();
    for zone in [&Zone::utc(), zone] {
        let schedules = KINDS
            .iter()
            .filter_map(|text| Schedule::parse(text, zone).ok());
        let nanos: Vec<_> = schedules
            .map(|schedule| fastest(&[&schedule; 16], |schedule| schedule.gaps()).0)
            .collect();
        let worst = nanos.iter().copied().fold(0.0, f64::max);
        println!(
            "gaps in {zone}: {:.0} ns, at worst {worst:.0} ns",
            geometric_mean(nanos.into_iter())
        );
    }
}

fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}
