-- The schema's shape. Expressions and bodies may hold secrets, and to print one takes a lock, so none is selected.
-- Object identifiers from 16384 up are the user's.

-- name: extensions
-- kind: objects
-- marks: per_database
-- key: name
-- watched: version schemaname
SELECT extname AS name, extversion AS version, nspname AS schemaname
FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace
ORDER BY extname;

-- name: schemas
-- kind: objects
-- marks: per_database
-- key: schemaname
-- watched: owner grants
SELECT nspname AS schemaname, pg_get_userbyid(nspowner) AS owner, nspacl AS grants
FROM pg_namespace
WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
ORDER BY nspname;

-- name: table_definitions
-- kind: measures
-- marks: per_database detail
-- key: schemaname relname
-- watched: owner is_logged has_primary_key has_row_security replica_identity partition_of options grants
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
-- marks: per_database
-- key: schemaname relname
-- watched: owner grants
SELECT nspname AS schemaname, relname, relkind = 'f' AS is_foreign_table, pg_get_userbyid(relowner) AS owner, relacl AS grants
FROM pg_class AS class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE 16384 <= class.oid AND relkind IN ('v', 'f') AND relpersistence <> 't'
ORDER BY 1, 2;

-- name: columns
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname name
-- watched: type is_nullable has_default
SELECT nspname AS schemaname, relname, attname AS name, format_type(atttypid, atttypmod) AS type,
       NOT attnotnull AS is_nullable, atthasdef OR attidentity <> '' AS has_default
FROM pg_class AS class
JOIN pg_namespace ON pg_namespace.oid = relnamespace
JOIN pg_attribute ON attrelid = class.oid
WHERE 16384 <= class.oid AND relkind IN ('r', 'p', 'm') AND relpersistence <> 't' AND NOT relispartition
  AND 0 < attnum AND NOT attisdropped
ORDER BY nspname, relname, attnum;

-- name: constraints
-- kind: objects
-- marks: per_database detail
-- key: schemaname relname name
-- watched: type referenced_table is_validated
SELECT nspname AS schemaname, relname, conname AS name,
       CASE contype WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique' WHEN 'f' THEN 'foreign key'
                    WHEN 'c' THEN 'check' ELSE 'exclusion' END AS type,
       nullif(confrelid, 0)::regclass AS referenced_table, convalidated AS is_validated
FROM pg_constraint
JOIN pg_class AS class ON class.oid = conrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE 16384 <= class.oid AND relpersistence <> 't' AND contype IN ('p', 'u', 'f', 'c', 'x') AND conislocal AND conparentid = 0
ORDER BY convalidated, 1, 2, 3;

-- name: triggers
-- kind: objects
-- marks: per_database
-- key: schemaname relname name
-- watched: function is_enabled
SELECT nspname AS schemaname, relname, tgname AS name, tgfoid::regproc AS function, tgenabled <> 'D' AS is_enabled
FROM pg_trigger
JOIN pg_class ON pg_class.oid = tgrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE NOT tgisinternal AND tgparentid = 0 AND relpersistence <> 't'
ORDER BY 1, 2, 3;

-- name: functions
-- kind: objects
-- marks: per_database
-- key: schemaname name arguments
-- watched: owner language is_security_definer
SELECT nspname AS schemaname, proname AS name, oidvectortypes(proargtypes) AS arguments,
       pg_get_userbyid(proowner) AS owner, lanname AS language, prosecdef AS is_security_definer
FROM pg_proc
JOIN pg_namespace ON pg_namespace.oid = pronamespace
JOIN pg_language ON pg_language.oid = prolang
WHERE 16384 <= pg_proc.oid AND nspname !~ '^pg_temp'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass, pg_proc.oid, 'e'))
ORDER BY 1, 2, 3;
