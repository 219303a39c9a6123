SELECT current_setting('server_version_num')::int / 10000 AS version,
       pg_is_in_recovery() AS is_standby,
       current_setting('pg_stat_statements.max', true) IS NOT NULL AS is_preloaded,
       (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS clock_ms,
       ARRAY(SELECT json_build_object('name', extname, 'version', extversion, 'schema', extnamespace::regnamespace)
             FROM pg_extension WHERE extname = 'pg_stat_statements') AS extensions,
       (SELECT format(CASE
            WHEN 160000 <= current_setting('server_version_num')::int THEN 'GRANT pg_monitor TO %I WITH INHERIT TRUE'
            WHEN rolinherit THEN 'GRANT pg_monitor TO %I'
            ELSE 'GRANT pg_monitor TO %1$I; ALTER ROLE %1$I INHERIT' END, rolname)
        FROM pg_roles WHERE rolname = current_user
        AND NOT (pg_has_role('pg_read_all_stats', 'USAGE') AND pg_has_role('pg_read_all_settings', 'USAGE'))
       ) AS missing_grant
