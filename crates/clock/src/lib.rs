//! Wakes at a wall-clock instant; an async ticker for timewindow schedules.
