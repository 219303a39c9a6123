-- The schema's shape. Expressions and bodies may hold secrets, and to print one takes a lock, so none is selected.
-- A `revision` is the transaction that last wrote the definition, which shows a change and nothing of its text.
-- Object identifiers from 16384 up are the user's.

-- name: extensions
-- kind: objects
-- marks: per_database
-- key: name
-- watched: version schemaname
-- The installed extensions and their versions.
SELECT extname AS name, extversion AS version, nspname AS schemaname
FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace
ORDER BY extname;

-- name: schemas
-- kind: objects
-- marks: per_database
-- key: schemaname
-- watched: owner grants
-- Each schema's owner and grants.
SELECT nspname AS schemaname, pg_get_userbyid(nspowner) AS owner, nspacl AS grants
FROM pg_namespace
WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
ORDER BY nspname;

-- name: table_definitions
-- kind: measures
-- marks: per_database detail
-- key: schemaname relname
-- watched: owner is_logged has_primary_key has_row_security replica_identity partition_of options grants
-- Each table's owner and properties.
SELECT nspname AS schemaname, relname, pg_get_userbyid(relowner) AS owner, relpersistence = 'p' AS is_logged,
       EXISTS (SELECT FROM pg_index WHERE indrelid = class.oid AND indisprimary) AS has_primary_key,
       relrowsecurity AS has_row_security, relreplident AS replica_identity,
       CASE WHEN relispartition THEN (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = class.oid) END AS partition_of,
       reloptions AS options, relacl AS grants
FROM pg_class AS class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE 16384 <= class.oid AND relkind IN ('r', 'p', 'm') AND relpersistence <> 't'
ORDER BY 1, 2;

-- name: views
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname
-- watched: owner grants
-- The owner and grants of each view and foreign table.
SELECT nspname AS schemaname, relname, relkind = 'f' AS is_foreign_table, pg_get_userbyid(relowner) AS owner, relacl AS grants
FROM pg_class AS class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE 16384 <= class.oid AND relkind IN ('v', 'f') AND relpersistence <> 't'
ORDER BY 1, 2;

-- name: columns
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname name
-- watched: type is_nullable has_default
-- Each column's type, and whether it is nullable or has a default.
SELECT nspname AS schemaname, relname, attname AS name, format_type(atttypid, atttypmod) AS type,
       NOT attnotnull AS is_nullable, atthasdef OR attidentity <> '' AS has_default
FROM pg_class AS class
JOIN pg_namespace ON pg_namespace.oid = relnamespace
JOIN pg_attribute ON attrelid = class.oid
WHERE 16384 <= class.oid AND relkind IN ('r', 'p', 'm', 'v', 'f') AND relpersistence <> 't' AND NOT relispartition
  AND 0 < attnum AND NOT attisdropped
ORDER BY nspname, relname, attnum;

-- name: column_grants
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname name
-- watched: grants
-- The columns that have grants of their own.
SELECT nspname AS schemaname, relname, attname AS name, attacl AS grants
FROM pg_attribute
JOIN pg_class AS class ON class.oid = attrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE 16384 <= attrelid AND attacl IS NOT NULL AND NOT attisdropped AND relpersistence <> 't'
ORDER BY 1, 2, 3;

-- name: policies
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname name
-- watched: revision
-- Each row security policy, without its expressions.
SELECT nspname AS schemaname, relname, polname AS name, pg_policy.xmin AS revision
FROM pg_policy
JOIN pg_class ON pg_class.oid = polrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relpersistence <> 't'
ORDER BY 1, 2, 3;

-- name: enums
-- kind: objects
-- marks: per_database detail
-- key: schemaname name
-- watched: labels
-- Each enum's labels.
SELECT nspname AS schemaname, typname AS name,
       ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = pg_type.oid ORDER BY enumsortorder) AS labels
FROM pg_type JOIN pg_namespace ON pg_namespace.oid = typnamespace
WHERE typtype = 'e'
ORDER BY 1, 2;

-- name: constraints
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname name
-- watched: type referenced_table on_delete on_update is_validated
-- Each table's constraints.
SELECT nspname AS schemaname, relname, conname AS name,
       CASE contype WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique' WHEN 'f' THEN 'foreign key'
                    WHEN 'c' THEN 'check' ELSE 'exclusion' END AS type,
       nullif(confrelid, 0)::regclass AS referenced_table,
       nullif(confdeltype, ' ') AS on_delete, nullif(confupdtype, ' ') AS on_update, convalidated AS is_validated
FROM pg_constraint
JOIN pg_class AS class ON class.oid = conrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE 16384 <= class.oid AND relpersistence <> 't' AND contype IN ('p', 'u', 'f', 'c', 'x') AND conislocal AND conparentid = 0
ORDER BY convalidated, 1, 2, 3;

-- name: triggers
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname name
-- watched: function is_enabled
-- Each trigger's function, and whether it is enabled.
SELECT nspname AS schemaname, relname, tgname AS name, tgfoid::regproc AS function, tgenabled <> 'D' AS is_enabled
FROM pg_trigger
JOIN pg_class ON pg_class.oid = tgrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE NOT tgisinternal AND tgparentid = 0 AND relpersistence <> 't'
ORDER BY 1, 2, 3;

-- name: functions
-- kind: objects
-- marks: per_database detail
-- key: schemaname name arguments
-- watched: owner language is_security_definer grants revision
-- Each function's arguments, owner, language and grants, without its body.
SELECT nspname AS schemaname, proname AS name, oidvectortypes(proargtypes) AS arguments,
       pg_get_userbyid(proowner) AS owner, lanname AS language, prosecdef AS is_security_definer,
       proacl AS grants, pg_proc.xmin AS revision
FROM pg_proc
JOIN pg_namespace ON pg_namespace.oid = pronamespace
JOIN pg_language ON pg_language.oid = prolang
WHERE 16384 <= pg_proc.oid AND nspname !~ '^pg_temp'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass, pg_proc.oid, 'e'))
ORDER BY 1, 2, 3;

-- name: sequences
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname
-- How much of each sequence is used, nearest its end first.
-- A sequence ends where it or its column does. Reading one keeps a lock until the transaction ends, so this is the
-- last query, and only the likeliest are read. For the rest, and those that the role may not read, the
-- table's rows stand in.
WITH ends AS MATERIALIZED (
    SELECT seqrelid, nspname, class.relname, owner.relname AS table_name, attname, seqstart, seqincrement, seqcycle,
           CASE WHEN 0 < seqincrement THEN least(seqmax, largest) ELSE greatest(seqmin, -largest - 1) END AS end_value,
           greatest(pg_stat_get_tuples_inserted(owner.oid), owner.reltuples::bigint, 0) AS rows,
           (class.relpersistence = 'p' OR NOT pg_is_in_recovery())
               AND has_sequence_privilege(seqrelid, 'SELECT, USAGE')
               AND seqrelid NOT IN (SELECT relation FROM pg_locks WHERE locktype = 'relation' AND mode ~ '^(Share(Row.*)?|(Access)?Exclusive)Lock')
               AS is_readable
    FROM pg_sequence
    JOIN pg_class AS class ON class.oid = seqrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    LEFT JOIN pg_depend ON (classid, objid, refclassid) = ('pg_class'::regclass, seqrelid, 'pg_class'::regclass)
                       AND deptype IN ('a', 'i')
    LEFT JOIN pg_class AS owner ON owner.oid = refobjid
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid),
    LATERAL (SELECT CASE atttypid WHEN 'int2'::regtype THEN 32767 WHEN 'int4'::regtype THEN 2147483647 END AS largest) AS type
    WHERE class.relpersistence <> 't'
), read AS MATERIALIZED (
    SELECT *, CASE WHEN is_readable AND row_number() OVER likeliest <= 1000
                   THEN coalesce(pg_sequence_last_value(seqrelid)::bigint, seqstart) END AS last_value
    FROM ends
    WINDOW likeliest AS (ORDER BY is_readable DESC, (rows + 1.0) / (abs(end_value::numeric - seqstart) + 1) DESC, seqrelid)
)
SELECT nspname AS schemaname, relname, table_name, attname AS column_name, last_value, end_value, seqcycle AS cycles,
       round(100 * coalesce(last_value::numeric - seqstart, rows::numeric * seqincrement)
                 / nullif(end_value::numeric - seqstart, 0), 2) AS percent_used
FROM read
ORDER BY percent_used DESC, 1, 2;
