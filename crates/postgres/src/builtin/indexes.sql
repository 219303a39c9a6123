-- The use and health of indexes. pg_get_indexdef would wait for a lock on the table, so it is not called.

-- name: indexes
-- kind: objects
-- marks: per_database
-- key: schemaname relname indexrelname
-- counters: idx_scan idx_tup_read idx_tup_fetch
-- watched: indexrelname is_unique is_valid
-- How much each index is used, and about how large it is.
SELECT stat.*, indisunique AS is_unique, indisvalid AS is_valid,
       relpages * current_setting('block_size')::bigint AS estimated_bytes
FROM pg_stat_user_indexes AS stat
JOIN pg_index USING (indexrelid)
JOIN pg_class ON pg_class.oid = indexrelid
ORDER BY indisvalid, relpages DESC, stat.schemaname, stat.relname, stat.indexrelname;

-- name: index_definitions
-- kind: measures
-- marks: per_database detail
-- key: schemaname relname indexrelname
-- watched: method columns is_partial
-- Each index's method and columns.
SELECT nspname AS schemaname, class.relname, index.relname AS indexrelname, amname AS method,
       ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (indrelid, number))
             FROM unnest(indkey) AS number) AS columns,
       indpred IS NOT NULL AS is_partial
FROM {user_indexes} JOIN pg_am ON pg_am.oid = index.relam
WHERE NOT index.relispartition
ORDER BY 1, 2, 3;

-- name: unused_indexes
-- kind: measures
-- marks: per_database detail
-- when: primary
-- key: schemaname relname indexrelname
-- Indexes that enforce nothing, and have not been scanned since the counters were reset.
SELECT nspname AS schemaname, class.relname, index.relname AS indexrelname,
       index.relpages * current_setting('block_size')::bigint AS estimated_bytes
FROM {user_indexes}
WHERE index.relkind = 'i' AND indisvalid AND NOT (indisunique OR indisexclusion) AND pg_stat_get_numscans(indexrelid) = 0
ORDER BY index.relpages DESC, 1, 2, 3;

-- name: duplicate_indexes
-- kind: findings
-- marks: per_database
-- key: schemaname relname indexrelname
-- An index that another makes needless: its equal, or a B-tree that starts with its columns.
WITH shapes AS MATERIALIZED (
    SELECT indexrelid, indrelid, nspname, class.relname, index.relname AS name, index.relpages, amname, indisunique,
           indisprimary, indkey::text AS columns, indclass::text || ' ' AS classes, indoption::text || ' ' AS options,
           indcollation::text || ' ' AS collations, indnatts = indnkeyatts AS is_plain,
           regexp_replace(concat(indexprs, '/', indpred), ':location -?\d+', '', 'g') AS expressions,
           ROW(indimmediate
               , indnullsnotdistinct -- when: 15+
           )::text AS rules
    FROM {user_indexes} JOIN pg_am ON pg_am.oid = index.relam
    WHERE indisvalid AND NOT indisexclusion AND NOT index.relispartition
)
SELECT this.nspname AS schemaname, this.relname, this.name AS indexrelname, min(other.name::text) AS covered_by,
       this.relpages * current_setting('block_size')::bigint AS estimated_bytes
FROM shapes AS this JOIN shapes AS other USING (indrelid, amname, expressions)
WHERE starts_with(other.classes, this.classes) AND starts_with(other.options, this.options)
  AND starts_with(other.collations, this.collations) AND (NOT this.indisunique OR this.rules = other.rules)
  AND CASE WHEN (this.columns, this.classes) = (other.columns, other.classes)
           THEN (this.indisprimary, this.indisunique, other.indexrelid) < (other.indisprimary, other.indisunique, this.indexrelid)
           ELSE amname = 'btree' AND this.is_plain AND NOT this.indisunique AND starts_with(other.columns, this.columns || ' ')
      END
GROUP BY 1, 2, 3, this.relpages
ORDER BY this.relpages DESC, 1, 2, 3;

-- name: unindexed_foreign_keys
-- kind: findings
-- marks: per_database
-- key: schemaname relname name
-- Foreign keys whose columns lead no index, so that a delete of the referenced row scans the table.
SELECT nspname AS schemaname, relname, conname AS name, confrelid::regclass AS referenced_table
FROM pg_constraint
JOIN pg_class ON pg_class.oid = conrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE contype = 'f' AND conparentid = 0 AND relpersistence <> 't' AND NOT EXISTS (
    SELECT FROM pg_index
    WHERE indrelid = conrelid AND indisvalid AND conkey <@ (indkey::int2[])[0:least(cardinality(conkey), indnkeyatts) - 1])
ORDER BY relpages DESC, 1, 2, 3;

-- name: index_bloat
-- kind: measures
-- marks: per_database
-- key: schemaname relname indexrelname
-- An estimate of the space that each large B-tree wastes.
-- A B-tree's entry takes its columns' widths, a header of 8 bytes and a pointer of 4. Widths that vary are
-- known only to a role that may read the table.
WITH large AS MATERIALIZED (
    SELECT indrelid, indkey, nspname, class.relname, index.relname AS name, index.reltuples::numeric,
           index.relpages * current_setting('block_size')::bigint AS bytes,
           coalesce(substring(index.reloptions::text FROM 'fillfactor=(\d+)')::int, 90) AS fillfactor
    FROM {user_indexes} JOIN pg_am ON pg_am.oid = index.relam
    WHERE amname = 'btree' AND indisvalid AND 128 <= index.relpages AND 0 <= index.reltuples
)
SELECT nspname AS schemaname, relname, name AS indexrelname, bytes AS estimated_bytes,
       round(bytes / nullif(reltuples, 0)) AS bytes_per_row, bloat AS bloat_bytes, round(100 * bloat / bytes, 1) AS bloat_percent
FROM large,
     LATERAL (
         SELECT CASE WHEN count(*) = count(width) THEN 12 + ceil(sum(width) / 8) * 8 END AS row_bytes
         FROM unnest(indkey) AS number LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number),
              LATERAL (SELECT CASE WHEN 0 < attlen THEN attlen ELSE (
                  SELECT avg_width::numeric FROM pg_stats
                  WHERE (schemaname, tablename, pg_stats.attname, inherited) = (nspname, relname, pg_attribute.attname, false)
              ) END AS width OFFSET 0) AS widths
     ) AS row,
     LATERAL (SELECT CASE WHEN row_bytes IS NOT NULL
                          THEN round(greatest(0, bytes - reltuples * row_bytes * 100 / fillfactor)) END AS bloat) AS waste
ORDER BY bytes DESC, 1, 2, 3;
