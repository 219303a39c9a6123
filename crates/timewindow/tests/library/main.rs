//! The library through its public interface, against oracles that share no code with it.

#![cfg(test)]

mod backoff;
mod budget;
mod catch_up;
mod clock_changes;
mod description;
mod dialect;
mod durations;
mod exactness;
mod freshness;
mod gaps;
mod intervals;
mod jitter;
mod oracle;
#[cfg(feature = "serde")]
mod serde_text;
mod support;
mod timestamps;
mod windows;
mod zones;
