CREATE TABLE extras (
    scope TEXT,
    kind  TEXT,
    key   TEXT,
    value TEXT NOT NULL,
    PRIMARY KEY (scope, kind, key)
) STRICT, WITHOUT ROWID;

-- One row: the sums of the hashes of all rows in `records`, and in `scopes` and `extras`.
CREATE TABLE checksums (records INTEGER NOT NULL, others INTEGER NOT NULL) STRICT;

-- `scope` is a hash of the scope's id, and `at` is in nanoseconds.
CREATE TABLE history (
    position INTEGER PRIMARY KEY,
    scope    INTEGER NOT NULL,
    job      TEXT NOT NULL,
    id       INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    failed   INTEGER NOT NULL,
    bytes    INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    json     TEXT NOT NULL,
    output   TEXT
) STRICT;
CREATE INDEX history_by_outcome ON history (scope, failed);
-- In blocks, so that a tick's entries share a few pages rather than touch one for each job.
CREATE INDEX history_by_job ON history (position >> 12, job, id, scope, failed);

-- Each job's highest id, and where its last entry is.
CREATE TABLE latest (
    scope    INTEGER,
    job      TEXT,
    id       INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (scope, job)
) STRICT, WITHOUT ROWID;
