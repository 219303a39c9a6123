//! Timing commands beside a floor, in one run; and measuring a daemon.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use jiff::Timestamp;
use serde_json::Value;

use crate::{Run, Running};

/// Whether the benchmark called `name` was asked for: with no filter on the command line, all are.
pub fn selected(name: &str) -> bool {
    let filters: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}

/// The median time of `rounds` runs of what `prepare` returns. Only the command is timed.
pub fn median(rounds: usize, mut prepare: impl FnMut() -> Run) -> Duration {
    middle((0..rounds).map(|_| time(prepare())).collect())
}

/// The median times of two commands. They take turns, so that a busy moment slows both.
pub fn race(
    rounds: usize,
    mut ours: impl FnMut() -> Run,
    mut floor: impl FnMut() -> Run,
) -> (Duration, Duration) {
    let (ours, floor) = (0..rounds).map(|_| (time(ours()), time(floor()))).unzip();
    (middle(ours), middle(floor))
}

/// Prints the result of a [`race`] beside its `target` ratio.
pub fn print_ratio(work: &str, floor_name: &str, (ours, floor): (Duration, Duration), target: f64) {
    let ratio = ours.as_secs_f64() / floor.as_secs_f64();
    let verdict = verdict(ratio <= target);
    println!(
        "{work:<46} {ours:>9.2?} = {ratio:>5.2} × {floor_name} ({floor:.2?}); at most {target} ×: {verdict}"
    );
}

/// The command's peak resident memory in megabytes, if GNU `time` is installed to measure it.
pub fn peak_megabytes(run: Run) -> Option<f64> {
    let (command, report) = (run.into_command(), tempfile::NamedTempFile::new().unwrap());
    // The kernel's figure starts from that of the parent, so the parent must be small.
    let mut timed = Command::new("/usr/bin/time");
    timed
        .args(["--quiet", "--format=%M", "--output"])
        .arg(report.path());
    timed
        .arg(command.get_program())
        .args(command.get_args())
        .current_dir(command.get_current_dir()?);
    timed.env_clear().envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    timed
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .ok()?;
    let kibibytes: f64 = fs::read_to_string(report.path())
        .ok()?
        .trim()
        .parse()
        .ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// One run's time, with its output discarded. It must exit 0: a failure could be fast.
pub fn time(run: Run) -> Duration {
    time_to_exit(run, 0)
}

/// As [`time`], for a command that must exit with `code`.
pub fn time_to_exit(run: Run, code: i32) -> Duration {
    let mut command = run.into_command();
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let began = Instant::now();
    let status = command.status().unwrap();
    let took = began.elapsed();
    assert_eq!(status.code(), Some(code), "{command:?}");
    took
}

/// The median.
pub fn middle(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// A piece of work, and its time.
pub type Row = (&'static str, Duration);

/// Prints a table of what `measure` finds at each of the `sizes`.
pub fn print_growth(title: &str, sizes: [usize; 3], measure: impl Fn(usize) -> Vec<Row>) {
    let [usual, tenfold, hundredfold] = sizes;
    println!("{title:<46} {usual:>9} {tenfold:>9} {hundredfold:>9}");
    let columns = sizes.map(measure);
    for (index, (work, _)) in columns[0].iter().enumerate() {
        let [usual, tenfold, hundredfold] = columns.each_ref().map(|rows| rows[index].1);
        println!("  {work:<44} {usual:>9.2?} {tenfold:>9.2?} {hundredfold:>9.2?}");
    }
}

/// The word for whether a target is `met`.
pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// Prints how late a daemon's starts were, beside the target of 2 ms at the median.
pub fn print_lateness(work: &str, times: impl Iterator<Item = Duration>) {
    let (median, worst) = spread(times);
    let verdict = verdict(median <= Duration::from_millis(2));
    println!("{work:<46} {median:>9.2?} (99%: {worst:.2?}); at most 2ms: {verdict}");
}

/// Lets a daemon settle, then prints its memory beside `most` megabytes, and how often it wakes.
pub fn print_idle(stage: &str, daemon: &Running, most: f64) {
    // Spare threads and pooled connections are gone by then.
    thread::sleep(Duration::from_secs(12));
    let before = sum(daemon, "task/*/status", "ctxt_switches:");
    thread::sleep(Duration::from_secs(5));
    let wakes = sum(daemon, "task/*/status", "ctxt_switches:") - before;
    let (resident, own) = (megabytes(daemon, "VmRSS:"), megabytes(daemon, "RssAnon:"));
    let verdict = verdict(resident <= most && wakes == 0);
    println!(
        "{stage:<46} {resident:>6.1} MB ({own:.1} MB not the program's file), {wakes} wake-ups in 5s; at most {most} MB and none: {verdict}"
    );
}

/// From the `slot` of a snapshot or a run to its `started_at`.
pub fn lateness(row: &Value) -> Duration {
    let time = |key: &str| row[key].as_str().unwrap().parse::<Timestamp>().unwrap();
    time("started_at")
        .duration_since(time("slot"))
        .unsigned_abs()
}

/// The median and the 99th percentile.
pub fn spread(times: impl Iterator<Item = Duration>) -> (Duration, Duration) {
    let mut times = Vec::from_iter(times);
    times.sort();
    (times[times.len() / 2], times[times.len() * 99 / 100])
}

/// A field of the process's `status`, such as `VmHWM:`.
pub fn megabytes(daemon: &Running, field: &str) -> f64 {
    sum(daemon, "status", field) as f64 * 1024.0 / 1e6
}

/// Adds up a field of the process's `status`, or of each of its threads'.
fn sum(daemon: &Running, file: &str, field: &str) -> u64 {
    let folder = std::path::PathBuf::from(format!("/proc/{}", daemon.id()));
    let files = match file.split_once("/*/") {
        Some((tasks, file)) => fs::read_dir(folder.join(tasks))
            .unwrap()
            .map(|task| task.unwrap().path().join(file))
            .collect(),
        None => vec![folder.join(file)],
    };
    let text: String = files
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    text.lines()
        .filter_map(|line| {
            line.split_once(field)?
                .1
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        })
        .sum()
}
