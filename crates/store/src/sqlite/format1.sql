CREATE TABLE scopes (
    scope      TEXT PRIMARY KEY,
    format     INTEGER NOT NULL,
    heartbeat  TEXT NOT NULL,
    owner      TEXT,
    overdue_at TEXT
) STRICT, WITHOUT ROWID;

CREATE TABLE records (
    scope TEXT,
    key   TEXT,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, key)
) STRICT, WITHOUT ROWID;
