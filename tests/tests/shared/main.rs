//! What the three commands share: state, presentation, docs and examples.

mod contract;
mod stores;
