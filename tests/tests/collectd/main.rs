//! `collectd`, through its real binary. The loop's tests on an injected clock are in its crate.

mod api;
mod archive;
mod asking;
mod children;
mod commands;
mod daemon;
mod durability;
mod kit;
mod monitoring;
mod operate;
mod postgres;
mod released;
mod replicas;
mod schedule;
mod secrets;
mod sources;
mod watching;
