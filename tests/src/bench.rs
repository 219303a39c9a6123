//! Timing commands beside a floor, in one run.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Run;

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
    let verdict = if ratio <= target { "met" } else { "MISSED" };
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
    let kibibytes: f64 = std::fs::read_to_string(report.path())
        .ok()?
        .trim()
        .parse()
        .ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// One run's time, with its output discarded. It must exit 0: a failure could be fast.
pub fn time(run: Run) -> Duration {
    let mut command = run.into_command();
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let began = Instant::now();
    let status = command.status().unwrap();
    let took = began.elapsed();
    assert!(status.success(), "{command:?} ended with {status}");
    took
}

fn middle(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
