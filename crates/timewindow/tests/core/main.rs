//! The library through its public interface, against oracles that share no code with it.

#![cfg(test)]

mod clock_changes;
