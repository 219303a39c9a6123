//! Collects snapshots on a wall-clock anchor that a restart never re-phases.
