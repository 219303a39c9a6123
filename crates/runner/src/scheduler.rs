//! The one loop under every tick and every daemon: wake, plan, run under a limit, drain on a stop.

mod agenda;
mod order;
mod recurring;
mod request;
mod tick;
mod turn;
mod watch;

use std::future::pending;
use std::ops::Range;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use timewindow_clock::Clock;

pub use self::agenda::Agenda;
pub use self::recurring::{Again, Recurring};
pub use self::request::serve;
pub use self::tick::tick;
pub use self::turn::{Limits, Turn};
pub use self::watch::{Watch, Watcher};
use crate::Stop;

/// What [`drive`] carries out: a policy that says what starts next, and takes in how it went.
///
/// [`tick`] and [`Watch`] are the policies for independent jobs on a calendar. Another order, or
/// another idea of what is due, is another `Work`.
pub trait Work {
    /// What a task comes to.
    type Done;

    /// How many tasks may run at once.
    fn limit(&self) -> usize;

    /// The next task to start at `now`. It is asked whenever there is room, also after a stop, so
    /// that it can account for what will not run.
    fn next(&mut self, now: Timestamp) -> Option<impl Future<Output = Self::Done> + use<Self>>;

    /// Takes in a task that has ended.
    fn finish(&mut self, done: Self::Done, now: Timestamp);

    /// The readings of the clock at which [`next`](Self::next) has nothing new. `None` if time
    /// brings no more work, so that it is over when its tasks are.
    fn quiet(&self) -> Option<Range<Timestamp>> {
        None
    }

    /// Completes when something other than the clock may have brought work. Must be safe to cancel.
    fn changed(&mut self) -> impl Future<Output = ()> {
        pending()
    }
}

/// Runs `work` until it is over, or `stop` drains and its tasks have ended. It sleeps on one timer.
pub async fn drive(work: &mut impl Work, clock: &Clock, stop: &Stop) {
    let mut tasks = FuturesUnordered::new();
    loop {
        while tasks.len() < work.limit()
            && let Some(task) = work.next(clock.now())
        {
            tasks.push(task);
            // Most turns find nothing to do. Thousands of them must not be in memory at once.
            if let Some(Some(done)) = tasks.next().now_or_never() {
                work.finish(done, clock.now());
            }
        }
        let quiet = work.quiet().filter(|_| !stop.draining().is_cancelled());
        if tasks.is_empty() && quiet.is_none() {
            return;
        }
        let (stays, has_room) = (quiet.is_some(), tasks.len() < work.limit());
        tokio::select! {
            biased;
            () = stop.draining().cancelled(), if stays => {}
            Some(done) = tasks.next() => work.finish(done, clock.now()),
            () = work.changed() => {}
            _ = clock.sleep_while(quiet.unwrap_or_default()), if stays && has_room => {}
        }
    }
}
