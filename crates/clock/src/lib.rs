//! Wakes at a wall-clock instant; an async ticker for timewindow schedules.
//!
//! Tokio's timers run on the monotonic clock, which ignores both a corrected
//! system time and a suspend: "sleep eight hours" does not mean "wake at 02:00".
//! A [`Clock`] sleeps until the *wall* clock reads an instant, however it gets there.
//!
//! ```
//! use std::time::Duration;
//! use timewindow_clock::Clock;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let clock = Clock::system();
//! let at = clock.now() + Duration::from_millis(5);
//! clock.sleep_until(at).await;
//! assert!(at <= clock.now());
//! # }
//! ```
//!
//! A [`Ticker`] does that for each firing of a schedule. Code that takes a `Clock` is tested with a
//! [`ManualClock`], and never waits.

mod clock;
mod manual;
mod system;
mod ticker;

pub use clock::Clock;
pub use manual::ManualClock;
pub use ticker::{Tick, Ticker};
