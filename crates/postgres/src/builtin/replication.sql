-- Physical and logical replication. A connection string may hold a password, so none is selected.

-- name: replication
-- kind: objects
-- marks: monitor
-- key: application_name client_addr
-- watched: state sync_state
-- Each standby, and how far it is behind.
SELECT application_name, client_addr, state, sync_state,
       {wal_position} - replay_lsn AS replay_lag_bytes,
       extract(epoch FROM write_lag) AS write_lag_seconds,
       extract(epoch FROM flush_lag) AS flush_lag_seconds,
       extract(epoch FROM replay_lag) AS replay_lag_seconds
FROM pg_stat_replication
ORDER BY application_name, pid;

-- name: replication_slots
-- kind: objects
-- key: slot_name
-- sizes: retained_wal_bytes
-- watched: active wal_status
-- Each slot, and the WAL that it holds back.
SELECT slot_name, slot_type, database, active, wal_status, age(xmin) AS xmin_age,
       {wal_position} - restart_lsn AS retained_wal_bytes
FROM pg_replication_slots
ORDER BY slot_name;

-- name: wal_receiver
-- kind: objects
-- marks: monitor optional
-- when: standby
-- key: sender_host sender_port
-- watched: status timeline
-- This standby's connection to its primary.
SELECT sender_host, sender_port, status, slot_name, received_tli AS timeline,
       latest_end_lsn - pg_last_wal_replay_lsn() AS replay_lag_bytes,
       extract(epoch FROM clock_timestamp() - last_msg_receipt_time) AS seconds_since_message
FROM pg_stat_wal_receiver;

-- name: recovery_conflicts
-- kind: measures
-- when: standby
-- key: datname
-- counters: confl_tablespace confl_lock confl_snapshot confl_bufferpin confl_deadlock confl_active_logicalslot
-- How many queries this standby has cancelled to keep up.
SELECT * FROM pg_stat_database_conflicts ORDER BY datname;

-- name: logical_slots
-- kind: measures
-- marks: optional
-- when: 14+
-- key: slot_name
-- counters: spill_txns spill_count spill_bytes stream_txns stream_count stream_bytes total_txns total_bytes
-- reset: stats_reset
-- sizes: unconfirmed_bytes
-- What each logical slot has decoded, spilled and streamed.
SELECT stat.*, plugin,
       {wal_position} - confirmed_flush_lsn AS unconfirmed_bytes
FROM pg_stat_replication_slots AS stat JOIN pg_replication_slots USING (slot_name)
WHERE slot_type = 'logical'
ORDER BY slot_name;

-- name: publications
-- kind: objects
-- marks: per_database
-- key: name
-- watched: owner has_all_tables inserts updates deletes truncates listed_tables
-- What is published for logical replication.
SELECT pubname AS name, pg_get_userbyid(pubowner) AS owner, puballtables AS has_all_tables, pubinsert AS inserts,
       pubupdate AS updates, pubdelete AS deletes, pubtruncate AS truncates,
       (SELECT count(*) FROM pg_publication_rel WHERE prpubid = pg_publication.oid) AS listed_tables
FROM pg_publication
ORDER BY pubname;

-- name: subscriptions
-- kind: objects
-- marks: per_database optional
-- key: name
-- watched: owner is_enabled publications
-- What is subscribed to, without the connection strings.
SELECT subname AS name, pg_get_userbyid(subowner) AS owner, subenabled AS is_enabled, subslotname AS slot_name,
       subpublications AS publications
FROM pg_subscription JOIN pg_database ON pg_database.oid = subdbid
WHERE datname = current_database()
ORDER BY subname;

-- name: subscription_progress
-- kind: measures
-- marks: monitor optional
-- when: primary
-- key: name subid
-- counters: received_bytes
-- watched: is_running
-- Whether each subscription is running, and how far it has come.
SELECT subid, subname AS name, 0 < count(pid) AS is_running, count(relid) AS tables_being_copied,
       max(received_lsn - '0/0') AS received_bytes,
       extract(epoch FROM clock_timestamp() - max(last_msg_receipt_time)) AS seconds_since_message
FROM pg_stat_subscription
GROUP BY subid, subname
ORDER BY subid;

-- name: subscription_errors
-- kind: measures
-- marks: optional
-- when: 15+, primary
-- key: subname subid
-- counters: apply_error_count sync_error_count confl_insert_exists confl_update_origin_differs confl_update_exists
-- counters: confl_update_missing confl_delete_origin_differs confl_delete_missing confl_multiple_unique_conflicts
-- reset: stats_reset
-- How often each subscription has failed.
SELECT * FROM pg_stat_subscription_stats ORDER BY subid;
