//! The engine as a whole, on a store in memory and on injected time.

#![cfg(test)]

mod backfill;
mod claims;
mod faulty;
mod model;
mod operating;
mod order;
mod renames;
mod rig;
mod session;
mod sharing;
mod watch;
