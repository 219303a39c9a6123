-- A service's schedules. Times are in microseconds; a `wake` of 0 is at once, and null is never.
-- Claims and starts change no indexed column, and the spare room keeps them within their page.
CREATE TABLE timewindow.schedules (
    since     bigint NOT NULL,
    version   bigint NOT NULL DEFAULT 0,
    wake      bigint,
    -- Who holds it, and since which of its exchanges.
    replica   bigint,
    claim     bigint,
    scope     int NOT NULL,
    -- The run in `record` has committed its work.
    completed boolean NOT NULL DEFAULT false,
    key       text COLLATE "C" NOT NULL,
    handler   text COLLATE "C" NOT NULL,
    schedule  text NOT NULL,
    payload   text NOT NULL,
    controls  text,
    -- It quotes errors, which the database's encoding may have no characters for.
    record    bytea,
    PRIMARY KEY (scope, key)
) WITH (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX ON timewindow.schedules (scope, handler, wake) WHERE wake IS NOT NULL;

-- Their history. Each schedule prunes its own, so a run's cost does not grow with the others.
CREATE TABLE timewindow.runs (
    id     bigint,
    at     bigint NOT NULL,
    scope  int,
    failed boolean,
    key    text COLLATE "C",
    json   bytea NOT NULL,
    PRIMARY KEY (scope, key, failed, id)
);

CREATE TABLE timewindow.replicas (
    scope    int,
    id       bigint,
    sequence bigint NOT NULL,
    seen     bigint NOT NULL,
    lease    bigint NOT NULL,
    -- Its lease has ended, and its claims have been given back.
    retired  boolean NOT NULL,
    PRIMARY KEY (scope, id)
);

CREATE FUNCTION timewindow.microseconds() RETURNS bigint LANGUAGE sql
AS $$ SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint $$;

-- A service's scope, for a program that knows this version of the schema.
CREATE FUNCTION timewindow.service(_version int, _name text) RETURNS int LANGUAGE sql
AS $$ SELECT timewindow.open_scope(_version, convert_to('service:' || _name, 'UTF8'), NULL) $$;

CREATE FUNCTION timewindow.put_schedules(
    _scope int, _keys text[], _handlers text[], _schedules text[], _payloads text[],
    _sinces bigint[], _wakes bigint[], _records bytea[]
) RETURNS void LANGUAGE plpgsql SET jit = off SET enable_seqscan = off AS $$ BEGIN
    INSERT INTO timewindow.schedules AS s (scope, key, handler, schedule, payload, since, wake, record)
    SELECT _scope, * FROM unnest(_keys, _handlers, _schedules, _payloads, _sinces, _wakes, _records)
        AS given (key, handler, schedule, payload, since, wake, record)
    -- What is stored already must not wait for its row's lock.
    WHERE (
        SELECT (handler, schedule, payload) = (given.handler, given.schedule, given.payload)
        FROM timewindow.schedules WHERE (scope, key) = (_scope, given.key)) IS NOT TRUE
    -- In one order, so that two such calls cannot deadlock.
    ORDER BY key
    ON CONFLICT (scope, key) DO UPDATE SET
        handler = excluded.handler, schedule = excluded.schedule, payload = excluded.payload,
        since = CASE WHEN s.schedule = excluded.schedule THEN s.since ELSE excluded.since END,
        version = s.version + 1, wake = 0
    WHERE (s.handler, s.schedule, s.payload) <> (excluded.handler, excluded.schedule, excluded.payload);
END $$;

-- This and the next walk an index. With stale statistics the planner would read it all, and sort.
CREATE FUNCTION timewindow.list_schedules(_scope int, _from text, _limit bigint)
RETURNS SETOF timewindow.schedules LANGUAGE plpgsql STABLE SET jit = off SET enable_sort = off AS $$ BEGIN
    RETURN QUERY SELECT * FROM timewindow.schedules WHERE scope = _scope AND _from <= key
    ORDER BY key LIMIT _limit;
END $$;

CREATE FUNCTION timewindow.latest_runs(_scope int, _key text, _limit bigint)
RETURNS SETOF bytea LANGUAGE plpgsql STABLE SET jit = off SET enable_sort = off AS $$ BEGIN
    RETURN QUERY SELECT json FROM (VALUES (false), (true)) outcome (failed), LATERAL (
        SELECT id, json FROM timewindow.runs
        WHERE (scope, key, failed) = (_scope, _key, outcome.failed) ORDER BY id DESC LIMIT _limit
    ) latest ORDER BY id DESC LIMIT _limit;
END $$;

-- For users: adds or changes a schedule, in their own transaction.
CREATE FUNCTION timewindow.set_schedule(
    service text, key text, handler text, schedule text, payload text DEFAULT 'null'
) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    IF octet_length(key) NOT BETWEEN 1 AND 512 OR octet_length(handler) NOT BETWEEN 1 AND 512
        OR 65536 < octet_length(payload)
    THEN
        RAISE 'a key or a handler''s name has 1 to 512 bytes, and a payload at most 65536';
    END IF;
    PERFORM timewindow.put_schedules(
        timewindow.service((SELECT version FROM timewindow.version), service),
        ARRAY[key], ARRAY[handler], ARRAY[schedule], ARRAY[payload::json::text],
        ARRAY[timewindow.microseconds()], ARRAY[0::bigint], NULL);
END $$;

-- For users: removes a schedule and its history, in their own transaction.
CREATE FUNCTION timewindow.remove_schedule(service text, key text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE _scope int := timewindow.service((SELECT version FROM timewindow.version), service);
BEGIN
    DELETE FROM timewindow.schedules s WHERE s.scope = _scope AND s.key = remove_schedule.key;
    IF NOT FOUND THEN RETURN false; END IF;
    DELETE FROM timewindow.runs r WHERE r.scope = _scope AND r.key = remove_schedule.key;
    RETURN true;
END $$;

-- For users: completes a run in their own transaction. It raises, and so dooms that transaction,
-- unless the run's claim still stands. Its lock keeps a successor out until the outcome is known.
CREATE FUNCTION timewindow.complete_run(ticket text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    parts json := ticket::json;
    _scope int := timewindow.service((SELECT version FROM timewindow.version), parts->>0);
    _key text := parts->>1;
    _replica bigint := parts->>2;
BEGIN
    UPDATE timewindow.schedules SET completed = true
    WHERE (scope, key, replica, claim) = (_scope, _key, _replica, (parts->>3)::bigint) AND NOT completed;
    IF NOT FOUND THEN
        RAISE 'this run of % is over: it was completed, ended or taken over', _key
            USING ERRCODE = 'TW002';
    END IF;
    -- A replica that freezes before it commits must not keep that lock for ever.
    PERFORM set_config('idle_in_transaction_session_timeout',
        least(lease / 1000, 2147483647)::text, true)
    FROM timewindow.replicas WHERE (scope, id) = (_scope, _replica);
END $$;

-- Gives back a replica's claims from the `_first` on. False if a transaction has one of them.
CREATE FUNCTION timewindow.release_claims(_scope int, _replica bigint, _first bigint, _seen bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE held text[] := ARRAY(
    -- What is held was due, so the index of waking times finds it.
    SELECT key FROM timewindow.schedules WHERE scope = _scope AND wake <= _seen + 60000000
        AND replica = _replica AND _first <= claim ORDER BY handler, wake);
BEGIN
    UPDATE timewindow.schedules SET replica = NULL WHERE scope = _scope AND key = ANY (ARRAY(
        SELECT key FROM timewindow.schedules WHERE scope = _scope AND key = ANY (held)
            AND replica = _replica FOR NO KEY UPDATE SKIP LOCKED));
    RETURN NOT EXISTS (
        SELECT FROM timewindow.schedules WHERE scope = _scope AND key = ANY (held) AND replica = _replica);
END $$;

-- How far back a schedule's history may reach, in rows. It has no limit while the table is under
-- about 512 MiB, and then an equal share. The counts are autovacuum's, which cost nothing.
CREATE FUNCTION timewindow.share_of_history() RETURNS bigint LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN (SELECT greatest(10, room / greatest(schedules.reltuples, 1))
        FROM (VALUES (1500000)) limits (room), pg_class runs, pg_class schedules
        WHERE runs.oid = 'timewindow.runs'::regclass AND room < runs.reltuples
            AND schedules.oid = 'timewindow.schedules'::regclass);
END $$;

-- A replica's heartbeat, writes and claims. It returns a row for each claim, then one with the
-- verdicts. It waits for no schedule's lock, so a slow transaction cannot cost a replica its lease.
-- The planner is held to the indexes, since these tables change faster than their statistics.
CREATE FUNCTION timewindow.exchange(
    _scope int, _replica bigint, _sequence bigint, _now bigint, _simulated boolean, _lease bigint,
    _unanswered bigint,
    _keys text[], _claims bigint[], _versions bigint[], _completed boolean[], _records bytea[],
    _releases boolean[], _wakes bigint[],
    _writes int[], _jobs text[], _ids bigint[], _ats bigint[], _failed boolean[], _runs bytea[],
    _cutoff bigint,
    _handlers text[], _rooms bigint[]
) RETURNS TABLE (
    key text, handler text, schedule text, payload text, since bigint, version bigint, controls text,
    record bytea, completed boolean, verdicts int[], next bigint
) LANGUAGE plpgsql SET jit = off SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$
#variable_conflict use_column
DECLARE
    _clock bigint := CASE WHEN _simulated THEN _now ELSE timewindow.microseconds() END;
    _verdicts int[] := '{}';
    _rows tid[];
    _next bigint;
    dead timewindow.replicas;
BEGIN
    IF 60000000 < abs(_now - _clock) THEN
        RAISE 'this machine''s clock is % s from the database''s; correct one of them', (_now - _clock) / 1000000;
    END IF;
    -- The clock was set back, so waking times and leases may be far too late.
    UPDATE timewindow.replicas SET seen = _clock WHERE scope = _scope AND _clock + 60000000 < seen;
    IF FOUND THEN
        UPDATE timewindow.schedules SET wake = 0, version = version + 1 WHERE scope = _scope;
    END IF;
    INSERT INTO timewindow.replicas AS r VALUES (_scope, _replica, _sequence, _clock, _lease, false)
    ON CONFLICT (scope, id) DO UPDATE SET (sequence, seen, lease, retired) = (_sequence, _clock, _lease, false)
    WHERE r.sequence < _sequence;
    IF NOT FOUND THEN
        RAISE 'a later exchange has overtaken this one';
    ELSIF _unanswered IS NOT NULL THEN
        IF NOT timewindow.release_claims(_scope, _replica, _unanswered, _clock) THEN
            RAISE 'a transaction holds a schedule whose claim is to be given back';
        END IF;
    END IF;

    IF cardinality(_keys) <> 0 THEN
        SELECT array_agg(row ORDER BY place), array_agg(verdict ORDER BY place) INTO _rows, _verdicts
        FROM unnest(_keys, _claims, _versions, _completed)
            WITH ORDINALITY AS w (key, claim, version, completed, place)
        LEFT JOIN LATERAL (
            SELECT ctid AS row, version, completed FROM timewindow.schedules
            WHERE (scope, key, replica, claim) = (_scope, w.key, _replica, w.claim)
            FOR NO KEY UPDATE SKIP LOCKED
        ) s ON true, LATERAL (SELECT CASE
            WHEN s.row IS NULL THEN coalesce((
                SELECT 4 FROM timewindow.schedules
                WHERE (scope, key, replica, claim) = (_scope, w.key, _replica, w.claim)), 2)
            WHEN s.completed <> w.completed THEN 3
            ELSE (s.version <> w.version)::int END AS verdict) judged;
        -- A statement of its own, so that it sees each row as it was locked.
        UPDATE timewindow.schedules s SET
            record = coalesce(w.record, s.record),
            completed = s.completed AND w.record IS NULL,
            replica = CASE WHEN NOT w.releases THEN _replica END,
            wake = CASE WHEN w.releases AND w.verdict = 0 THEN w.wake ELSE s.wake END
        FROM (SELECT unnest(_rows), unnest(_verdicts), unnest(_records), unnest(_releases), unnest(_wakes))
            AS w (row, verdict, record, releases, wake)
        WHERE w.verdict < 2 AND s.ctid = w.row;
    END IF;

    IF cardinality(_ids) <> 0 THEN
        -- Two may go for each that comes, so a backlog shrinks. Failures reach back twice as far.
        DELETE FROM timewindow.runs WHERE ctid = ANY (ARRAY(
            SELECT oldest.ctid
            FROM unnest(_writes, _jobs, _ids) AS past (write, key, id),
                (VALUES (false), (true)) outcome (failed), LATERAL (
                    SELECT ctid, id, at FROM timewindow.runs
                    WHERE (scope, key, failed) = (_scope, past.key, outcome.failed) ORDER BY id LIMIT 2
                ) oldest
            WHERE _verdicts[write] < 2 AND (oldest.at < _cutoff
                OR oldest.id <= past.id - (SELECT timewindow.share_of_history()) * (1 + outcome.failed::int))));
        INSERT INTO timewindow.runs SELECT id, at, _scope, failed, key, json
        FROM (SELECT unnest(_writes), unnest(_jobs), unnest(_ids), unnest(_ats), unnest(_failed), unnest(_runs))
            AS past (write, key, id, at, failed, json)
        WHERE _verdicts[write] < 2 ON CONFLICT DO NOTHING;
    END IF;

    FOR dead IN SELECT * FROM timewindow.replicas
        WHERE scope = _scope AND seen + CASE WHEN retired THEN 86400000000 ELSE lease END <= _clock
            AND cardinality(_handlers) <> 0
        FOR UPDATE SKIP LOCKED
    LOOP
        IF dead.retired THEN
            DELETE FROM timewindow.replicas WHERE (scope, id) = (_scope, dead.id);
        ELSIF timewindow.release_claims(_scope, dead.id, 0, dead.seen) THEN
            UPDATE timewindow.replicas SET retired = true WHERE (scope, id) = (_scope, dead.id);
        END IF;
    END LOOP;

    FOR i IN 1 .. cardinality(_handlers) LOOP
        RETURN QUERY UPDATE timewindow.schedules SET replica = _replica, claim = _sequence
        -- A row that changed while this statement ran is left for the next exchange.
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM timewindow.schedules
            WHERE scope = _scope AND handler = _handlers[i] AND wake <= _now AND replica IS NULL
            ORDER BY wake LIMIT _rooms[i] FOR NO KEY UPDATE SKIP LOCKED
        )) RETURNING key, handler, schedule, payload,
            since, version, controls, record, completed, NULL::int[], NULL::bigint;
        _next := least(_next, (
            SELECT wake FROM timewindow.schedules
            WHERE scope = _scope AND handler = _handlers[i] AND _now < wake ORDER BY wake LIMIT 1));
    END LOOP;
    verdicts := _verdicts;
    next := _next;
    RETURN NEXT;
END $$;
