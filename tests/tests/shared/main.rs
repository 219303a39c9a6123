//! What the three commands share: state, presentation, docs and examples.

mod contract;
mod faults;
mod fleet;
mod stores;
mod ticks;
