//! The `collectd` command.

fn main() {}
