//! Runs jobs inside a time budget, and is never green while they starve.
