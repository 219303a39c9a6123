-- What is happening now.

-- name: activity
-- kind: activity
-- marks: monitor
-- key: pid
-- Every other session, with the oldest transaction first.
SELECT pid, datname AS database, usename AS role, application_name, backend_type, state,
       wait_event_type, wait_event, age(backend_xmin) AS xmin_age,
       extract(epoch FROM now() - backend_start) AS connection_seconds,
       extract(epoch FROM now() - xact_start) AS transaction_seconds,
       extract(epoch FROM now() - state_change) AS state_seconds
       , {query} -- when: query_text
FROM pg_stat_activity
WHERE pid <> pg_backend_pid()
ORDER BY xact_start NULLS LAST, pid;

-- name: connections
-- kind: activity
-- marks: monitor
-- key: database role state is_encrypted
-- How many sessions each database and role has, by state.
SELECT datname AS database, usename AS role, state, ssl AS is_encrypted, count(*) AS count
FROM pg_stat_activity LEFT JOIN pg_stat_ssl USING (pid)
WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
GROUP BY 1, 2, 3, 4
ORDER BY 1, 2, 3, 4;

-- name: long_transactions
-- kind: findings
-- marks: monitor
-- key: pid started_at
-- Clients' transactions that have been open for over a minute.
SELECT pid, xact_start AS started_at, datname AS database, usename AS role, application_name, state, wait_event,
       age(backend_xid) AS xid_age, age(backend_xmin) AS xmin_age, extract(epoch FROM now() - xact_start) AS seconds
       , {query} -- when: query_text
FROM pg_stat_activity
WHERE backend_type = 'client backend' AND xact_start < now() - interval '1 minute'
ORDER BY xact_start, pid;

-- name: prepared_transactions
-- kind: findings
-- key: gid
-- Two-phase transactions that wait for their commit or rollback.
SELECT gid, database, owner AS role, prepared AS prepared_at, age(transaction) AS xid_age,
       extract(epoch FROM clock_timestamp() - prepared) AS seconds
FROM pg_prepared_xacts
ORDER BY prepared, gid;

-- name: vacuum_horizon
-- kind: activity
-- marks: monitor
-- key: held_by
-- The oldest of each kind of thing that keeps vacuum from removing rows.
SELECT DISTINCT ON (held_by) *
FROM (
    SELECT CASE backend_type WHEN 'walsender' THEN 'standby' ELSE 'session' END, pid::text,
           greatest(age(backend_xmin), age(backend_xid))
    -- One vacuum disregards another, whoever started it.
    FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
    UNION ALL SELECT 'slot', slot_name::text, greatest(age(xmin), age(catalog_xmin)) FROM pg_replication_slots
    UNION ALL SELECT 'prepared transaction', gid, age(transaction) FROM pg_prepared_xacts
) AS holders (held_by, name, xid_age)
WHERE xid_age IS NOT NULL
ORDER BY held_by, xid_age DESC, name;

-- name: locks
-- kind: activity
-- key: database locktype mode granted
-- How many locks are held or waited for, by type and mode.
SELECT datname AS database, locktype, mode, granted, count(*) AS count
FROM pg_locks LEFT JOIN pg_database ON pg_database.oid = pg_locks.database
WHERE pid IS DISTINCT FROM pg_backend_pid()
GROUP BY 1, 2, 3, 4
ORDER BY 1, 2, 3, 4;

-- name: blocked
-- kind: activity
-- marks: monitor
-- key: pid
-- Sessions that wait for a lock, and who holds them up.
SELECT pid, datname AS database, usename AS role, wait_event, pg_blocking_pids(pid)::int[] AS blocked_by,
       extract(epoch FROM now() - state_change) AS statement_seconds
FROM pg_stat_activity
WHERE wait_event_type = 'Lock'
ORDER BY state_change;

-- name: vacuums
-- kind: activity
-- marks: monitor
-- key: pid
-- The progress of each vacuum.
SELECT * FROM pg_stat_progress_vacuum ORDER BY pid;

-- name: analyzes
-- kind: activity
-- marks: monitor
-- key: pid
-- The progress of each ANALYZE.
SELECT * FROM pg_stat_progress_analyze ORDER BY pid;

-- name: index_builds
-- kind: activity
-- marks: monitor
-- key: pid
-- The progress of each index that is being built.
SELECT * FROM pg_stat_progress_create_index ORDER BY pid;

-- name: invalid_indexes
-- kind: findings
-- marks: per_database monitor
-- when: primary
-- key: schemaname relname indexrelname
-- Indexes that a failed build left unusable.
-- One that is being built is invalid too. A standby knows of no build, and nor would this query if it came late.
SELECT nspname AS schemaname, class.relname, index.relname AS indexrelname, indisready AS slows_writes
FROM {user_indexes}
WHERE NOT indisvalid
  AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE relid = indrelid AND datname = current_database())
ORDER BY 1, 2, 3;

-- name: table_rewrites
-- kind: activity
-- marks: monitor
-- key: pid
-- The progress of each CLUSTER and VACUUM FULL.
SELECT * FROM pg_stat_progress_cluster ORDER BY pid;

-- name: base_backups
-- kind: activity
-- marks: monitor optional
-- key: pid
-- The progress of each base backup.
SELECT * FROM pg_stat_progress_basebackup ORDER BY pid;

-- name: copies
-- kind: activity
-- marks: monitor
-- when: 14+
-- key: pid
-- The progress of each COPY.
SELECT * FROM pg_stat_progress_copy ORDER BY pid;
