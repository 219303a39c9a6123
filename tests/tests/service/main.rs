//! The scheduler of a service, on real stores.

mod chaos;
mod stores;
mod transactions;
