-- The server as a whole: its settings, databases, roles and writing.

-- name: server
-- kind: measures
-- marks: monitor
-- counters: wal_position_bytes
-- watched: version started_at in_recovery
-- The server's version and state.
SELECT current_setting('server_version') AS version,
       current_setting('server_version_num')::int AS version_number,
       current_database() AS database,
       pg_postmaster_start_time()::timestamptz AS started_at,
       pg_is_in_recovery()::bool AS in_recovery,
       current_setting('max_connections')::int AS max_connections,
       (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') AS connections,
       {wal_position} - '0/0' AS wal_position_bytes,
       CASE WHEN pg_is_in_recovery()::bool
            THEN extract(epoch FROM now() - pg_last_xact_replay_timestamp()::timestamptz)
       END AS seconds_since_replay;

-- name: settings
-- kind: objects
-- marks: monitor
-- key: name
-- watched: setting pending_restart
-- The settings as this role sees them, without free text.
SELECT name, unit, nullif(source, 'session') AS source, pending_restart,
       CASE vartype
           WHEN 'bool' THEN to_json(value::bool)
           WHEN 'integer' THEN to_json(value::numeric)
           WHEN 'real' THEN to_json(value::numeric)
           ELSE to_json(value)
       END AS setting
-- Where this collection has set its own value, the server's is the one to reset to.
FROM pg_settings, LATERAL (SELECT CASE source WHEN 'session' THEN reset_val ELSE setting END AS value) AS own
WHERE {is_no_secret} AND source <> 'client' AND name !~ '^transaction_(isolation|read_only|deferrable)$'
ORDER BY name;

-- name: role_settings
-- kind: objects
-- marks: monitor ranked optional
-- key: database role name
-- watched: setting
-- Settings that are made for a role or a database.
SELECT datname AS database, rolname AS role, split_part(entry, '=', 1) AS name,
       CASE WHEN {is_no_secret} THEN substr(entry, strpos(entry, '=') + 1) END AS setting
FROM pg_db_role_setting
CROSS JOIN unnest(setconfig) AS entry
LEFT JOIN pg_settings ON name = split_part(entry, '=', 1)
LEFT JOIN pg_database ON pg_database.oid = setdatabase
LEFT JOIN pg_roles ON pg_roles.oid = setrole
ORDER BY 1, 2, 3;

-- name: roles
-- kind: objects
-- marks: ranked
-- key: role
-- watched: can_login is_superuser can_create_roles can_create_databases can_replicate bypasses_row_security
-- watched: connection_limit valid_until member_of role
-- Each role and what it may do.
SELECT rolname AS role, oid, rolcanlogin AS can_login, rolsuper AS is_superuser, rolcreaterole AS can_create_roles,
       rolcreatedb AS can_create_databases, rolreplication AS can_replicate, rolbypassrls AS bypasses_row_security,
       rolconnlimit AS connection_limit, rolvaliduntil AS valid_until,
       ARRAY(SELECT DISTINCT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = pg_roles.oid ORDER BY 1) AS member_of
FROM pg_roles
WHERE rolname !~ '^pg_'
ORDER BY rolsuper DESC, rolname;

-- name: databases
-- kind: objects
-- key: datname
-- counters: xact_commit xact_rollback blks_read blks_hit tup_returned tup_fetched tup_inserted tup_updated tup_deleted
-- counters: conflicts temp_files temp_bytes deadlocks checksum_failures blk_read_time blk_write_time
-- counters: session_time active_time idle_in_transaction_time sessions sessions_abandoned sessions_fatal sessions_killed
-- counters: parallel_workers_to_launch parallel_workers_launched
-- reset: stats_reset
-- watched: datname owner grants
-- Each database's counters, owner and grants.
SELECT stat.*, pg_get_userbyid(datdba) AS owner, datacl AS grants
FROM pg_stat_database AS stat JOIN pg_database ON pg_database.oid = datid
ORDER BY stat.datname;

-- name: wraparound
-- kind: measures
-- key: database
-- How near each database is to transaction ID wraparound.
SELECT datname AS database, age(datfrozenxid) AS xid_age, mxid_age(datminmxid) AS multixact_age,
       round(100.0 * age(datfrozenxid) / 2147483647, 3) AS percent_to_wraparound
FROM pg_database
ORDER BY xid_age DESC, datname;

-- name: statements
-- kind: measures
-- marks: monitor ranked optional
-- when: pg_stat_statements 1.8, preloaded
-- key: database role queryid toplevel
-- counters: calls total_exec_time total_plan_time rows shared_blks_hit shared_blks_read shared_blks_dirtied
-- counters: shared_blks_written temp_blks_read temp_blks_written wal_bytes
-- reset: stats_since
-- The calls, time and I/O of each statement.
SELECT coalesce(datname, dbid::text) AS database, coalesce(rolname, userid::text) AS role, queryid::text,
       toplevel, -- when: pg_stat_statements 1.9
       calls, round(total_exec_time::numeric, 3) AS total_exec_time, round(max_exec_time::numeric, 3) AS max_exec_time,
       round(total_plan_time::numeric, 3) AS total_plan_time, rows, shared_blks_hit, shared_blks_read,
       shared_blks_dirtied, shared_blks_written, temp_blks_read, temp_blks_written, wal_bytes,
       coalesce(
           stats_since, -- when: pg_stat_statements 1.11
           (SELECT stats_reset FROM {pg_stat_statements}.pg_stat_statements_info), -- when: pg_stat_statements 1.9
           NULL) AS stats_since
       , {query} -- when: query_text
FROM {pg_stat_statements}.pg_stat_statements(
    true OR -- when: query_text
    false) AS stat
LEFT JOIN pg_database ON pg_database.oid = dbid
LEFT JOIN pg_roles ON pg_roles.oid = userid
-- This tool's own statements would be most of what changes from one snapshot to the next. To know them by their
-- text would have the server read all texts from disk, so they are known by a role that can do nothing but monitor.
WHERE userid <> ALL (ARRAY(
    SELECT own.oid FROM pg_roles AS own
    WHERE own.rolname = current_user AND NOT own.rolsuper
      AND NOT EXISTS (SELECT FROM pg_auth_members WHERE member = own.oid AND NOT pg_has_role('pg_monitor', roleid, 'MEMBER'))
      AND NOT EXISTS (SELECT FROM pg_shdepend WHERE (refclassid, refobjid) = ('pg_authid'::regclass, own.oid)
                                                AND classid IN ('pg_class'::regclass, 'pg_proc'::regclass))))
-- By order of magnitude, so that rows seldom change places.
ORDER BY floor(log(stat.total_exec_time + 1)) DESC, 1, 2, 3, 4;

-- name: statement_evictions
-- kind: measures
-- marks: optional
-- when: pg_stat_statements 1.9, preloaded
-- counters: dealloc
-- reset: stats_reset
-- How often pg_stat_statements has dropped statements for lack of room.
SELECT * FROM {pg_stat_statements}.pg_stat_statements_info;

-- name: wal
-- kind: measures
-- marks: optional
-- when: 14+
-- counters: wal_records wal_fpi wal_bytes wal_buffers_full wal_write wal_sync wal_write_time wal_sync_time
-- reset: stats_reset
-- How much WAL has been written.
SELECT * FROM pg_stat_wal;

-- name: wal_files
-- kind: measures
-- marks: monitor optional
-- sizes: bytes
-- The WAL on disk, and how much of it waits to be archived.
SELECT count(*) AS files, sum(size) AS bytes,
       (SELECT count(*) FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready') AS waiting_for_archive
FROM pg_ls_waldir();

-- name: archiver
-- kind: measures
-- counters: archived_count failed_count
-- reset: stats_reset
-- The successes and failures of WAL archiving.
SELECT * FROM pg_stat_archiver;

-- name: checkpoints
-- kind: measures
-- counters: num_timed num_requested restartpoints_done write_time sync_time buffers_written
-- reset: stats_reset
-- How many checkpoints were timed or forced, and what they cost.
SELECT num_timed, num_requested, restartpoints_done, write_time, sync_time, buffers_written, stats_reset -- when: 17+
FROM pg_stat_checkpointer -- when: 17+
SELECT checkpoints_timed AS num_timed, checkpoints_req AS num_requested, checkpoint_write_time AS write_time, -- when: <17
       checkpoint_sync_time AS sync_time, buffers_checkpoint AS buffers_written, stats_reset FROM pg_stat_bgwriter -- when: <17
;

-- name: last_checkpoint
-- kind: measures
-- marks: optional
-- watched: timeline
-- When the last checkpoint started, and where recovery would.
SELECT checkpoint_time AS started_at, timeline_id AS timeline, redo_lsn - '0/0' AS redo_position_bytes
FROM pg_control_checkpoint();

-- name: background_writer
-- kind: measures
-- counters: buffers_clean maxwritten_clean buffers_alloc buffers_backend buffers_backend_fsync
-- reset: stats_reset
-- How many buffers were allocated, and written outside checkpoints.
SELECT buffers_clean, maxwritten_clean, buffers_alloc,
       buffers_backend, buffers_backend_fsync, -- when: <17
       stats_reset
FROM pg_stat_bgwriter;

-- name: io
-- kind: measures
-- marks: optional
-- when: 16+
-- key: backend_type object context
-- counters: reads read_bytes read_time writes write_bytes write_time writebacks writeback_time
-- counters: extends extend_bytes extend_time hits evictions reuses fsyncs fsync_time
-- reset: stats_reset
-- Reads and writes, by the kind of process and object.
SELECT * FROM pg_stat_io WHERE 0 < greatest(reads, writes, extends, hits, fsyncs) ORDER BY backend_type, object, context;

-- name: slru_caches
-- kind: measures
-- marks: optional
-- key: name
-- counters: blks_zeroed blks_hit blks_read blks_written blks_exists flushes truncates
-- reset: stats_reset
-- The use of the small caches, such as those of transaction status.
SELECT * FROM pg_stat_slru ORDER BY name;
