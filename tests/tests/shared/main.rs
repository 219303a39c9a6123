//! What the three commands share: state, presentation, docs and examples.

mod alerts;
mod alerts_pings;
#[path = "../../../crates/store/src/tests/conformance.rs"]
mod conformance;
mod contract;
mod damage;
mod faults;
mod fleet;
mod hosted;
mod limits;
mod manual;
mod monitors;
mod page;
mod released;
mod secrets;
mod stores;
mod ticks;
mod untidy;
