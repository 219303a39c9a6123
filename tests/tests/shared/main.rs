//! What the three commands share: state, presentation, docs and examples.

mod contract;
mod faults;
mod fleet;
mod manual;
mod stores;
mod ticks;
mod untidy;
