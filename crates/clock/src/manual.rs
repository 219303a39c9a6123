//! A clock that moves only when a test moves it.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

/// A clock that moves only when told to. Clones share one time.
///
/// ```
/// # use timewindow_clock::ManualClock;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let manual = ManualClock::new("2027-01-01T00:00Z".parse()?);
/// let clock = manual.clock();
/// let two = "2027-01-01T02:00Z".parse()?;
/// let job = tokio::spawn(async move { clock.sleep_until(two).await });
///
/// assert_eq!(manual.next_wake().await, two);
/// manual.set(two);
/// assert_eq!(job.await?, two);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock {
    state: watch::Sender<State>,
}

impl ManualClock {
    /// A clock that reads `now`.
    pub fn new(now: Timestamp) -> Self {
        let sleepers = Vec::new();
        let state = watch::Sender::new(State { now, sleepers });
        Self { state }
    }

    /// What the clock reads.
    pub fn now(&self) -> Timestamp {
        self.state.borrow().now
    }

    /// Steps the clock, forward or back.
    pub fn set(&self, now: Timestamp) {
        self.state.send_modify(|state| state.now = now);
    }

    /// Steps the clock forward, stopping at the end of time.
    pub fn advance(&self, by: Duration) {
        self.set(self.now().checked_add(by).unwrap_or(Timestamp::MAX));
    }

    /// Waits until something sleeps on this clock and no sleeper is due to wake, then returns
    /// the earliest instant that one waits for.
    pub async fn next_wake(&self) -> Timestamp {
        self.wait_for(|state| {
            let spans = || state.sleepers.iter();
            let settled = spans().all(|span| span.contains(&state.now));
            spans().map(|span| span.end).min().filter(|_| settled)
        })
        .await
    }

    pub(crate) async fn sleep_while(&self, span: Range<Timestamp>) -> Timestamp {
        let _sleeper = Sleeper::new(self, span.clone());
        self.wait_for(|state| Some(state.now).filter(|now| !span.contains(now)))
            .await
    }

    async fn wait_for<T>(&self, probe: impl Fn(&State) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(found) = probe(&changes.borrow_and_update()) {
                return found;
            }
            // `self` holds the sender, so the channel cannot close.
            let _ = changes.changed().await;
        }
    }
}

#[derive(Debug)]
struct State {
    now: Timestamp,
    sleepers: Vec<Range<Timestamp>>,
}

/// Lists a sleep in the state until it ends or is cancelled.
struct Sleeper<'a> {
    clock: &'a ManualClock,
    span: Range<Timestamp>,
}

impl<'a> Sleeper<'a> {
    fn new(clock: &'a ManualClock, span: Range<Timestamp>) -> Self {
        let listed = span.clone();
        clock.state.send_modify(|state| state.sleepers.push(listed));
        Self { clock, span }
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        self.clock.state.send_modify(|state| {
            if let Some(index) = state.sleepers.iter().position(|span| *span == self.span) {
                state.sleepers.swap_remove(index);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NANOSECOND: Duration = Duration::from_nanos(1);

    fn second(n: i64) -> Timestamp {
        Timestamp::from_second(n).unwrap()
    }

    #[tokio::test]
    async fn a_sleep_ends_exactly_at_either_edge_of_its_span() {
        let edges = [
            (second(20) - NANOSECOND, second(20)),
            (second(10), second(10) - NANOSECOND),
        ];
        for (inside, outside) in edges {
            let manual = ManualClock::new(second(15));
            let clock = manual.clock();
            let sleep =
                tokio::spawn(async move { clock.sleep_while(second(10)..second(20)).await });
            manual.set(inside);
            assert_eq!(manual.next_wake().await, second(20));
            manual.set(outside);
            assert_eq!(sleep.await.unwrap(), outside);
        }
    }

    #[tokio::test]
    async fn next_wake_is_the_earliest_sleep_that_still_waits() {
        let manual = ManualClock::new(second(0));
        let sleeps = [30, 10, 20].map(|at| {
            let clock = manual.clock();
            tokio::spawn(async move { clock.sleep_until(second(at)).await })
        });
        assert_eq!(manual.next_wake().await, second(10));

        manual.advance(Duration::from_secs(10));
        assert_eq!(manual.next_wake().await, second(20));

        let [_, _, twenty] = sleeps;
        twenty.abort();
        twenty.await.unwrap_err();
        assert_eq!(manual.next_wake().await, second(30));
    }
}
