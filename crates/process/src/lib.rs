//! Runs a child process, and its whole group, under a deadline.
