//! Calls HTTP cron routes, and catches up what a late tick missed.
