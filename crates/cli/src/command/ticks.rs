//! The tick times that a `simulate` command replays.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Window, duration, timestamp};
use timewindow_output::text;

use crate::Failure;

/// The flags that say when ticks arrive: a file of times, or gaps drawn from a range.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Ticks {
    /// A file of tick times, one a line
    #[arg(long, value_name = "FILE", conflicts_with_all = ["gaps", "from", "span", "seed"])]
    ticks: Option<PathBuf>,

    /// The time between ticks: one duration, or a range such as 104m..396m
    #[arg(long, value_name = "MIN..MAX", default_value = "10m", value_parser = parse_gaps)]
    gaps: RangeInclusive<Duration>,

    /// When the first tick arrives [default: now]
    #[arg(long, value_name = "TIME", value_parser = timestamp::parse)]
    from: Option<Timestamp>,

    /// How long to simulate
    #[arg(long = "for", value_name = "DURATION", default_value = "14d", value_parser = duration::parse)]
    span: Duration,

    /// Chooses the gaps; the same seed draws the same ones
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Ticks {
    /// The most ticks in one simulation: nine years of one every five minutes.
    pub const LIMIT: usize = 1_000_000;

    /// The times, oldest first, and the time from the first to the last.
    ///
    /// # Errors
    /// A usage failure, when the file is unusable, or there are fewer than two ticks or over
    /// [`LIMIT`](Self::LIMIT).
    pub fn times(&self) -> Result<(Vec<Timestamp>, Window), Failure> {
        let times = match &self.ticks {
            Some(file) => read(file)?,
            None => self.drawn(),
        };
        let span = match times[..] {
            _ if Self::LIMIT < times.len() => Err(format!(
                "there are over {} ticks; simulate a shorter time",
                Self::LIMIT
            )),
            [first, .., last] => Ok(Window::new(first, last)),
            _ if self.ticks.is_some() => {
                Err("--ticks has fewer than two times; add some".to_owned())
            }
            _ => Err("there are fewer than two ticks; simulate a longer time".to_owned()),
        };
        Ok((times, span.map_err(Failure::usage)?))
    }

    fn drawn(&self) -> Vec<Timestamp> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let seconds = self.gaps.start().as_secs()..=self.gaps.end().as_secs();
        let first = self.from.unwrap_or_else(Timestamp::now);
        let span = Window::new(first, timestamp::add(first, self.span));
        let next = |&at: &Timestamp| {
            let gap = Duration::from_secs(random.u64(seconds.clone()));
            Some(timestamp::add(at, gap)).filter(|&at| span.contains(at))
        };
        std::iter::successors(Some(first), next)
            .take(Self::LIMIT + 1)
            .collect()
    }
}

fn read(file: &Path) -> Result<Vec<Timestamp>, Failure> {
    let shown = file.display();
    let text = timewindow_config::read_text(file)
        .map_err(|error| Failure::usage(format_args!("cannot read {shown}: {error}")))?;
    let lines = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let parse = |(number, line)| {
        timestamp::parse(line).map_err(|error| {
            let error = text::excerpt(error.to_string().as_bytes(), false, 500);
            Failure::usage(format_args!("{shown}:{number}: {error}"))
        })
    };
    let mut times = lines.map(parse).collect::<Result<Vec<_>, _>>()?;
    times.sort_unstable();
    Ok(times)
}

fn parse_gaps(text: &str) -> Result<RangeInclusive<Duration>, String> {
    let (shortest, longest) = text.split_once("..").unwrap_or((text, text));
    let parse = |text| duration::parse(text).map_err(|error| error.to_string());
    let gaps = parse(shortest)?..=parse(longest)?;
    if gaps.is_empty() || *gaps.start() < Duration::from_secs(1) {
        return Err("write the shorter gap first, and at least 1s, as in 5m..2h".to_owned());
    }
    Ok(gaps)
}
