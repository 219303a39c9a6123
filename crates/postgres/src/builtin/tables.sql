-- The use, size and health of tables. What takes longest comes here, after what describes a moment.

-- name: tables
-- kind: objects
-- marks: per_database
-- key: schemaname relname
-- counters: seq_scan seq_tup_read idx_scan idx_tup_fetch n_tup_ins n_tup_upd n_tup_del n_tup_hot_upd n_tup_newpage_upd
-- counters: vacuum_count autovacuum_count analyze_count autoanalyze_count
-- counters: total_vacuum_time total_autovacuum_time total_analyze_time total_autoanalyze_time
-- counters: heap_blks_read heap_blks_hit idx_blks_read idx_blks_hit
-- reset: relid
-- watched: schemaname relname
-- How much each table is read, written and vacuumed. A partitioned one is listed from version 14, and has no blocks.
SELECT stat.*, io.heap_blks_read, io.heap_blks_hit, io.idx_blks_read, io.idx_blks_hit
FROM pg_stat_user_tables AS stat LEFT JOIN pg_statio_user_tables AS io USING (relid)
ORDER BY (SELECT relpages FROM pg_class WHERE oid = relid) DESC, stat.schemaname, stat.relname;

-- name: database_sizes
-- kind: measures
-- marks: monitor
-- key: database
-- sizes: bytes
-- Each database's size on disk.
SELECT datname AS database, pg_database_size(oid)::bigint AS bytes
FROM pg_database
ORDER BY datname;

-- name: table_sizes
-- kind: measures
-- marks: per_database
-- key: schemaname relname
-- sizes: table_bytes index_bytes
-- The size on disk of each table and of its indexes.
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

-- name: table_bloat
-- kind: measures
-- marks: per_database
-- key: schemaname relname
-- An estimate of the space that each large table wastes.
-- A row takes its columns' widths, a header of 24 bytes and a pointer of 4. Widths that vary are known only
-- to a role that may read the table.
WITH large AS MATERIALIZED (
    SELECT class.oid, nspname, relname, reltuples::numeric, relpages * current_setting('block_size')::bigint AS bytes,
           coalesce(substring(reloptions::text FROM 'fillfactor=(\d+)')::int, 100) AS fillfactor
    FROM pg_class AS class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'm') AND relpersistence <> 't' AND 128 <= relpages AND 0 <= reltuples
)
SELECT nspname AS schemaname, relname, bytes AS estimated_bytes, round(bytes / nullif(reltuples, 0)) AS bytes_per_row,
       round(100 * dead / nullif(dead + reltuples, 0), 1) AS dead_percent,
       bloat AS bloat_bytes, round(100 * bloat / bytes, 1) AS bloat_percent
FROM large,
     -- A standby counts none.
     LATERAL (SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_stat_get_dead_tuples(oid) END AS dead) AS counted,
     LATERAL (
         SELECT CASE WHEN count(*) = count(width) THEN 28 + ceil(sum(width) / 8) * 8 END AS row_bytes
         FROM pg_attribute, LATERAL (SELECT coalesce(
             (SELECT (1 - null_frac::numeric) * avg_width FROM pg_stats
              WHERE (schemaname, tablename, pg_stats.attname, inherited) = (nspname, relname, pg_attribute.attname, false)),
             CASE WHEN 0 < attlen THEN attlen END) AS width OFFSET 0) AS widths
         WHERE attrelid = large.oid AND 0 < attnum AND NOT attisdropped
     ) AS row,
     -- Without widths, dead rows are all that is known to be wasted.
     round(CASE WHEN row_bytes IS NULL THEN bytes * dead::numeric / greatest(dead + reltuples, 1)
                ELSE greatest(0, bytes - reltuples * row_bytes * 100 / fillfactor) END) AS bloat
ORDER BY bytes DESC, 1, 2;

-- name: vacuums_due
-- kind: activity
-- marks: per_database
-- when: primary
-- key: schemaname relname
-- Tables whose dead rows are past autovacuum's threshold.
SELECT nspname AS schemaname, relname, dead AS dead_rows, round(threshold) AS threshold,
       coalesce(substring(reloptions::text FROM 'autovacuum_enabled=(\w+)')::bool, true)
           AND current_setting('autovacuum')::bool AS has_autovacuum,
       greatest(pg_stat_get_last_vacuum_time(class.oid), pg_stat_get_last_autovacuum_time(class.oid)) AS vacuumed_at
FROM pg_class AS class JOIN pg_namespace ON pg_namespace.oid = relnamespace,
     LATERAL (SELECT pg_stat_get_dead_tuples(class.oid) AS dead, least(
         nullif(coalesce(substring(reloptions::text FROM 'autovacuum_vacuum_max_threshold=(-?\d+)'), -- when: 18+
                         current_setting('autovacuum_vacuum_max_threshold'))::float8, -1), -- when: 18+
         coalesce(substring(reloptions::text FROM 'autovacuum_vacuum_threshold=(\d+)'),
                  current_setting('autovacuum_vacuum_threshold'))::float8
         + coalesce(substring(reloptions::text FROM 'autovacuum_vacuum_scale_factor=([\d.eE+-]+)'),
                    current_setting('autovacuum_vacuum_scale_factor'))::float8 * greatest(reltuples, 0)) AS threshold
     ) AS state
WHERE relkind IN ('r', 'm') AND relpersistence <> 't' AND threshold < dead
ORDER BY relpages DESC, 1, 2;

-- name: table_wraparound
-- kind: measures
-- marks: per_database
-- key: schemaname relname
-- The 20 tables that are nearest to transaction ID wraparound.
SELECT nspname AS schemaname, relname, age(relfrozenxid) AS xid_age, mxid_age(relminmxid) AS multixact_age
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'm', 't') AND relfrozenxid <> '0'
ORDER BY xid_age DESC, 1, 2
LIMIT 20;

-- name: function_calls
-- kind: measures
-- marks: per_database
-- key: schemaname funcname funcid
-- counters: calls total_time self_time
-- The calls and time of each function, if track_functions is on.
SELECT * FROM pg_stat_user_functions ORDER BY schemaname, funcname, funcid;
