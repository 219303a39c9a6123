//! Small records and leases on SQLite, Redis or Upstash.
