//! Timing one library on one job.

use std::any::Any;
use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::libraries::Library;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Query {
    Next,
    Previous,
    CountYear,
}

pub(crate) struct Timing {
    pub(crate) library: &'static str,
    pub(crate) nanos: f64,
    pub(crate) answers: Vec<Option<i64>>,
}

/// A [`Library`] with its types hidden, so that all fit in one list.
pub(crate) trait Contender {
    /// Asks about each of `seconds`, taking `expressions` in turn. `None` if the library cannot.
    fn time(&self, query: Query, expressions: &[String], seconds: &[i64]) -> Option<Timing>;
    fn time_parsing(&self, expressions: &[String]) -> Timing;
    fn parse_all(&self, expressions: &[String]) -> Box<dyn Any>;
}

impl<L: Library<Schedule: 'static>> Contender for L {
    fn time(&self, query: Query, expressions: &[String], seconds: &[i64]) -> Option<Timing> {
        let schedules: Vec<_> = expressions
            .iter()
            .map(|text| self.parse(text))
            .collect::<Option<_>>()?;
        let instants: Vec<_> = seconds
            .iter()
            .map(|&second| self.instant(second))
            .collect::<Option<_>>()?;
        let jobs: Vec<_> = schedules.iter().cycle().zip(&instants).collect();
        let (nanos, answers) = match query {
            Query::Next => fastest(&jobs, |(schedule, at)| L::next(schedule, at)),
            Query::Previous if L::HAS_PREVIOUS => {
                fastest(&jobs, |(schedule, at)| L::previous(schedule, at))
            }
            Query::Previous => return None,
            Query::CountYear => fastest(&jobs, |(schedule, at)| L::count_year(schedule, at)),
        };
        Some(Timing {
            library: L::NAME,
            nanos,
            answers,
        })
    }

    fn time_parsing(&self, expressions: &[String]) -> Timing {
        let (nanos, answers) = fastest(expressions, |text| black_box(self.parse(text)).map(|_| 0));
        Timing {
            library: L::NAME,
            nanos,
            answers,
        }
    }

    fn parse_all(&self, expressions: &[String]) -> Box<dyn Any> {
        let mut schedules = Vec::with_capacity(expressions.len());
        schedules.extend(expressions.iter().filter_map(|text| self.parse(text)));
        Box::new(schedules)
    }
}

/// Nanoseconds a job in the best of several passes, which sheds other processes' noise; and the answers.
pub(crate) fn fastest<J, A>(jobs: &[J], run: impl Fn(&J) -> A) -> (f64, Vec<A>) {
    let began = Instant::now();
    let (mut best, mut passes, mut answers) = (Duration::MAX, 0, Vec::with_capacity(jobs.len()));
    while passes < 3 || began.elapsed() < Duration::from_millis(20) {
        answers.clear();
        let pass = Instant::now();
        answers.extend(black_box(jobs).iter().map(&run));
        black_box(&answers);
        (best, passes) = (best.min(pass.elapsed()), passes + 1);
    }
    (best.as_secs_f64() * 1e9 / jobs.len() as f64, answers)
}

/// The process's resident memory, where the system tells.
pub(crate) fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(
        kibibytes
            .trim_end_matches("kB")
            .trim()
            .parse::<usize>()
            .ok()?
            * 1024,
    )
}
