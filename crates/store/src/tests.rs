//! What every store promises, and the store by itself in memory and on SQLite.

pub mod conformance;
#[cfg(test)]
mod file;
#[cfg(test)]
mod footprint;
#[cfg(test)]
mod locations;
#[cfg(test)]
mod memory;
#[cfg(test)]
mod schedules;
#[cfg(test)]
mod writes;
