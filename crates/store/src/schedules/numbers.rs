//! The numbers that the lasting stores keep and answer with. Times are in microseconds.

use jiff::Timestamp;

use super::contract::Then;

/// A waking time is rounded up, so that it is never early.
pub(super) fn waking(at: Timestamp) -> i64 {
    at.as_microsecond() + i64::from(0 < at.subsec_nanosecond() % 1000)
}

/// When a schedule that is given back is next due.
pub(super) fn wake(then: Then) -> Option<i64> {
    match then {
        Then::Release(wake) => wake.map(waking),
        Then::Hold => None,
    }
}

pub(super) fn instant(microseconds: i64) -> Timestamp {
    Timestamp::from_microsecond(microseconds).unwrap_or(Timestamp::MAX)
}

pub(super) fn count(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

/// A server's script answers with a verdict's place among the variants.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(super) fn verdict(code: i32) -> super::contract::Verdict {
    use super::contract::Verdict::{Busy, Contradicted, Fenced, Outdated, Written};
    match code {
        0 => Written,
        1 => Outdated,
        2 => Fenced,
        3 => Contradicted,
        _ => Busy,
    }
}

/// Refuses a server whose `time` is not this machine's. What is set and paused goes by the latter.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(super) fn check_clock(time: i64) -> Result<(), crate::Error> {
    let skew = instant(time).duration_until(Timestamp::now());
    if super::Exchange::SKEW < skew.unsigned_abs() {
        return Err(crate::Error::failed(format_args!(
            "this machine's clock is {} s from the server's; correct one of them",
            skew.as_secs()
        )));
    }
    Ok(())
}
