//! What the three commands share: state, presentation, docs and examples.

mod alerts;
mod alerts_pings;
mod contract;
mod damage;
mod faults;
mod first_watch;
mod fleet;
mod hosted;
mod limits;
mod manual;
mod monitors;
mod operate;
mod page;
mod postgres;
mod released;
mod secrets;
mod stores;
mod ticks;
mod untidy;
mod watch_monitors;
mod wording;
