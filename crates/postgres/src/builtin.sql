-- What a DBA wants of PostgreSQL 13 or later, as a member of pg_monitor.
-- Nothing here selects query text, or a setting that could hold a password.
--
-- A query starts with its name. Below that, it may be marked:
--   "needs: pg_monitor"  without that role it would show a part of the truth, so it fails instead
--   "ranked"             its most important rows come first, and the last may be left out to fit
-- A call of the form pg_function(…)::type, with no space in it, becomes null where a host forbids it.

-- name: server
-- needs: pg_monitor
SELECT current_setting('server_version') AS version,
       current_setting('server_version_num')::int AS version_number,
       current_database() AS database,
       pg_postmaster_start_time()::timestamptz AS started_at,
       pg_is_in_recovery()::bool AS in_recovery,
       current_setting('max_connections')::int AS max_connections,
       (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') AS connections,
       CASE WHEN pg_is_in_recovery()::bool THEN pg_last_wal_replay_lsn()::pg_lsn
            ELSE pg_current_wal_lsn()::pg_lsn END - '0/0' AS wal_position_bytes,
       CASE WHEN pg_is_in_recovery()::bool
            THEN extract(epoch FROM now() - pg_last_xact_replay_timestamp()::timestamptz)
       END AS seconds_since_replay;

-- name: activity
-- needs: pg_monitor
SELECT pid, datname AS database, usename AS role, application_name, backend_type, state,
       wait_event_type, wait_event, age(backend_xmin) AS xmin_age,
       extract(epoch FROM now() - backend_start) AS connection_seconds,
       extract(epoch FROM now() - xact_start) AS transaction_seconds,
       extract(epoch FROM now() - state_change) AS state_seconds
FROM pg_stat_activity
WHERE pid <> pg_backend_pid()
ORDER BY xact_start NULLS LAST, pid;

-- name: databases
SELECT * FROM pg_stat_database WHERE datname IS NOT NULL ORDER BY datname;

-- name: tables
-- ranked
SELECT stat.*, io.heap_blks_read, io.heap_blks_hit, io.idx_blks_read, io.idx_blks_hit
FROM pg_stat_user_tables AS stat JOIN pg_statio_user_tables AS io USING (relid)
ORDER BY (SELECT relpages FROM pg_class WHERE oid = relid) DESC, n_live_tup DESC, stat.schemaname, stat.relname;

-- name: indexes
-- ranked
SELECT stat.*, indisunique AS is_unique, indisvalid AS is_valid,
       relpages * current_setting('block_size')::bigint AS estimated_bytes
FROM pg_stat_user_indexes AS stat
JOIN pg_index USING (indexrelid)
JOIN pg_class ON pg_class.oid = indexrelid
ORDER BY indisvalid, relpages DESC, stat.schemaname, stat.relname, stat.indexrelname;

-- name: locks
SELECT datname AS database, locktype, mode, granted, count(*) AS count
FROM pg_locks LEFT JOIN pg_database ON pg_database.oid = pg_locks.database
WHERE pid IS DISTINCT FROM pg_backend_pid()
GROUP BY 1, 2, 3, 4
ORDER BY 1, 2, 3, 4;

-- name: blocked
-- needs: pg_monitor
SELECT pid, datname AS database, usename AS role, wait_event, pg_blocking_pids(pid)::int[] AS blocked_by,
       extract(epoch FROM now() - state_change) AS statement_seconds
FROM pg_stat_activity
WHERE wait_event_type = 'Lock'
ORDER BY state_change;

-- name: replication
-- needs: pg_monitor
SELECT application_name, client_addr, state, sync_state,
       CASE WHEN pg_is_in_recovery()::bool THEN pg_last_wal_replay_lsn()::pg_lsn
            ELSE pg_current_wal_lsn()::pg_lsn END - replay_lsn AS replay_lag_bytes,
       extract(epoch FROM write_lag) AS write_lag_seconds,
       extract(epoch FROM flush_lag) AS flush_lag_seconds,
       extract(epoch FROM replay_lag) AS replay_lag_seconds
FROM pg_stat_replication
ORDER BY application_name, pid;

-- name: replication_slots
SELECT slot_name, slot_type, database, active, wal_status, age(xmin) AS xmin_age,
       CASE WHEN pg_is_in_recovery()::bool THEN pg_last_wal_replay_lsn()::pg_lsn
            ELSE pg_current_wal_lsn()::pg_lsn END - restart_lsn AS retained_wal_bytes
FROM pg_replication_slots
ORDER BY slot_name;

-- name: archiver
SELECT * FROM pg_stat_archiver;

-- name: wraparound
SELECT datname AS database, age(datfrozenxid) AS xid_age, mxid_age(datminmxid) AS multixact_age,
       round(100.0 * age(datfrozenxid) / 2147483647, 3) AS percent_to_wraparound
FROM pg_database
ORDER BY xid_age DESC, datname;

-- name: vacuums
-- needs: pg_monitor
SELECT * FROM pg_stat_progress_vacuum ORDER BY pid;

-- name: database_sizes
-- needs: pg_monitor
SELECT datname AS database, pg_database_size(oid)::bigint AS bytes
FROM pg_database
ORDER BY datname;

-- name: table_sizes
-- ranked
-- Measuring a table waits for an exclusive lock on it, its TOAST table or an index, held or asked for.
WITH held AS (
    SELECT coalesce(indrelid, relation) FROM pg_locks LEFT JOIN pg_index ON indexrelid = relation
    WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
), sizes AS MATERIALIZED (
    SELECT schemaname, stat.relname,
           CASE WHEN NOT locked THEN pg_table_size(relid)::bigint END AS table_bytes,
           CASE WHEN NOT locked THEN pg_indexes_size(relid)::bigint END AS index_bytes,
           locked
    FROM pg_stat_user_tables AS stat JOIN pg_class ON pg_class.oid = relid,
         LATERAL (SELECT relid IN (TABLE held) OR reltoastrelid IN (TABLE held) AS locked) AS state
)
SELECT * FROM sizes ORDER BY table_bytes + index_bytes DESC NULLS FIRST, schemaname, relname;

-- name: settings
-- needs: pg_monitor
SELECT name, unit, source, pending_restart,
       CASE vartype
           WHEN 'bool' THEN to_json(setting::bool)
           WHEN 'integer' THEN to_json(setting::numeric)
           WHEN 'real' THEN to_json(setting::numeric)
           ELSE to_json(setting)
       END AS setting
FROM pg_settings
-- Free text can hold anything, as archive_command and primary_conninfo do.
WHERE (vartype <> 'string' OR name IN (
          'cluster_name', 'server_encoding', 'shared_preload_libraries', 'synchronous_standby_names', 'TimeZone'))
  -- These show this collection's own transaction, not the server.
  AND source NOT IN ('session', 'client') AND name NOT LIKE 'transaction\_%'
ORDER BY name;
