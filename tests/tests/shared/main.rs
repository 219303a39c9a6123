//! What the three commands share: state, presentation, docs and examples.

mod contract;
mod faults;
mod fleet;
mod limits;
mod manual;
mod monitors;
mod secrets;
mod stores;
mod ticks;
mod untidy;
