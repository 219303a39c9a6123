//! The tick times that a `simulate` command replays.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{duration, timestamp};

use crate::{Failure, config};

/// The flags that say when ticks arrive: a file of times, or gaps drawn from a range.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Ticks {
    /// A file of tick times, one a line
    #[arg(long, value_name = "FILE", conflicts_with_all = ["gaps", "from", "span", "seed"])]
    ticks: Option<PathBuf>,

    /// The time between ticks: one duration, or a range such as 104m..396m
    #[arg(long, value_name = "MIN..MAX", value_parser = parse_gaps)]
    gaps: Option<RangeInclusive<Duration>>,

    /// When the first tick arrives [default: now]
    #[arg(long, value_name = "TIME", value_parser = timestamp::parse)]
    from: Option<Timestamp>,

    /// How long to simulate
    #[arg(long = "for", value_name = "DURATION", default_value = "7d", value_parser = duration::parse)]
    span: Duration,

    /// Chooses the gaps within their range
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Ticks {
    /// The most ticks in one simulation.
    pub const LIMIT: usize = 1_000_000;

    /// The times, oldest first: at least one. Without `--ticks` or `--gaps`, they are `usual_gap` apart.
    ///
    /// # Errors
    /// A usage failure, when the file is unusable or there are over [`LIMIT`](Self::LIMIT).
    pub fn times(&self, now: Timestamp, usual_gap: Duration) -> Result<Vec<Timestamp>, Failure> {
        let times = match &self.ticks {
            Some(path) => read(path)
                .map_err(|error| Failure::usage(format_args!("{}: {error}", path.display())))?,
            None => self.drawn(
                self.from.unwrap_or(now),
                self.gaps.clone().unwrap_or(usual_gap..=usual_gap),
            ),
        };
        if Self::LIMIT < times.len() {
            let message = format_args!(
                "that is over the limit of {} ticks; simulate a shorter time",
                Self::LIMIT
            );
            return Err(Failure::usage(message));
        }
        Ok(times)
    }

    fn drawn(&self, from: Timestamp, gaps: RangeInclusive<Duration>) -> Vec<Timestamp> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut gap = || {
            Duration::from_nanos_u128(random.u128(gaps.start().as_nanos()..=gaps.end().as_nanos()))
        };
        std::iter::successors(Some(Duration::ZERO), |offset| offset.checked_add(gap()))
            .take_while(|&offset| offset <= self.span)
            .take(Self::LIMIT + 1)
            .map(|offset| timestamp::add(from, offset))
            .collect()
    }
}

fn read(path: &Path) -> Result<Vec<Timestamp>, String> {
    let text = config::read_text(path).map_err(|error| error.to_string())?;
    let lines = text
        .lines()
        .map(|line| line.trim().trim_matches('"'))
        .zip(1..);
    let mut times = lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            timestamp::parse(line).map_err(|error| format!("line {number}: {error}"))
        })
        .collect::<Result<Vec<_>, _>>()?;
    if times.is_empty() {
        return Err(
            "it lists no ticks; write one time a line, such as 2026-06-01T12:00:00Z".to_owned(),
        );
    }
    times.sort_unstable();
    Ok(times)
}

fn parse_gaps(text: &str) -> Result<RangeInclusive<Duration>, String> {
    let (shortest, longest) = text.split_once("..").unwrap_or((text, text));
    let [shortest, longest] =
        [shortest, longest].map(|gap| duration::parse(gap).map_err(|error| error.to_string()));
    let gaps = shortest?..=longest?;
    if gaps.is_empty() || gaps.start().is_zero() {
        return Err(
            "a gap must be longer than 0, and the shorter comes first, as in 104m..396m".to_owned(),
        );
    }
    Ok(gaps)
}
