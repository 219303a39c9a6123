-- What several queries share. `{NAME}` in a query stands for the piece of that name.

-- name: is_no_secret
-- Free text can hold anything, as archive_command and primary_conninfo do.
(vartype <> 'string' OR name IN (
    'cluster_name', 'server_encoding', 'shared_preload_libraries', 'session_preload_libraries', 'search_path',
    'synchronous_standby_names', 'primary_slot_name', 'TimeZone', 'default_tablespace', 'temp_tablespaces',
    'listen_addresses', 'log_destination', 'log_line_prefix', 'log_directory', 'log_filename', 'log_timezone',
    'DateStyle', 'default_table_access_method', 'default_text_search_config', 'local_preload_libraries',
    'synchronized_standby_slots', 'ssl_ciphers'))

-- name: query
-- Statements that set a password, a connection string or a setting are kept by the server as they were typed.
CASE WHEN query !~* 'password\s*(=|[eu]?&?[''$])|://\S*@|\m(dblink|user\s+mapping|alter\s+(system|role|user|database)\M)'
     THEN left(query, 2000) END AS query

-- name: user_indexes
pg_index
JOIN pg_class AS index ON index.oid = indexrelid
JOIN pg_class AS class ON class.oid = indrelid AND 16384 <= class.oid AND class.relkind <> 't' AND class.relpersistence <> 't'
JOIN pg_namespace ON pg_namespace.oid = class.relnamespace

-- name: wal_position
CASE WHEN pg_is_in_recovery()::bool THEN pg_last_wal_replay_lsn()::pg_lsn ELSE pg_current_wal_lsn()::pg_lsn END
