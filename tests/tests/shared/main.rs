//! What the three commands share: state, presentation, docs and examples.

#[path = "../../../crates/store/src/tests/conformance.rs"]
mod conformance;
mod contract;
mod damage;
mod faults;
mod fleet;
mod limits;
mod manual;
mod monitors;
mod secrets;
mod hosted;
mod released;
mod stores;
mod ticks;
mod untidy;
