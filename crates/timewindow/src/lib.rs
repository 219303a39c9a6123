//! Exact, fast cron schedules in any zone, with catch-up windows, jitter, freshness and time budgets.
