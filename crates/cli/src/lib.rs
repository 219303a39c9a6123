//! What the timewindow commands present alike: config, logs, redaction, exit codes, monitoring.
