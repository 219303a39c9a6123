SELECT datname AS name, has_database_privilege(oid, 'CONNECT') AS is_open, datname = current_database() AS is_current
FROM pg_database
WHERE datallowconn AND NOT datistemplate AND datconnlimit <> -2
ORDER BY datname
