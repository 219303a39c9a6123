-- `at` is in nanoseconds. There is no foreign key, whose checks would all lock the scope's one row.
CREATE TABLE timewindow.history (
    position bigint GENERATED ALWAYS AS IDENTITY,
    id       bigint NOT NULL,
    at       bigint NOT NULL,
    scope    int NOT NULL,
    bytes    int NOT NULL,
    failed   boolean NOT NULL,
    job      bytea NOT NULL,
    json     bytea NOT NULL,
    output   bytea,
    PRIMARY KEY (scope, failed, position)
);
CREATE UNIQUE INDEX ON timewindow.history (scope, sha256(job), id);
CREATE INDEX ON timewindow.history (scope, at);

-- Bytes that `prune` has yet to count. Rows are only added, so those who append never wait.
CREATE TABLE timewindow.history_growth (scope int NOT NULL, bytes bigint NOT NULL);
CREATE INDEX ON timewindow.history_growth (scope);
ALTER TABLE timewindow.history_growth REPLICA IDENTITY FULL;

-- Adds entries in order. One whose job and id are already stored takes that one's place.
CREATE FUNCTION timewindow.append(
    _scope int, _jobs bytea[], _ids bigint[], _ats bigint[], _failed boolean[], _jsons bytea[],
    _outputs bytea[]
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$ BEGIN
    WITH given AS (
        SELECT DISTINCT ON (job, id) *, min(n) OVER (PARTITION BY job, id) AS place
        FROM unnest(_jobs, _ids, _ats, _failed, _jsons, _outputs)
            WITH ORDINALITY AS entry (job, id, at, failed, json, output, n)
        ORDER BY job, id, n DESC
    ), stored AS (
        INSERT INTO timewindow.history AS entry (scope, job, id, at, failed, json, output, bytes)
        -- 200 is what a row and its index entries take beyond their text.
        SELECT _scope, job, id, at, failed, json, output,
            200 + length(job) + length(json) + coalesce(length(output), 0)
        FROM given ORDER BY place
        ON CONFLICT (scope, sha256(job), id) DO UPDATE SET (at, failed, json, output, bytes)
            = (excluded.at, excluded.failed, excluded.json, excluded.output, excluded.bytes)
        RETURNING bytes - coalesce((
            SELECT was.bytes FROM timewindow.history was
            -- For a row that was replaced. Only one index has this order: with `=`, a plan that was
            -- made while the table was empty would read it all.
            WHERE entry.xmax <> 0 AND (was.scope, sha256(was.job), was.id) >= (_scope, sha256(entry.job), entry.id)
            ORDER BY was.scope, sha256(was.job), was.id LIMIT 1
        ), 0) AS growth
    )
    INSERT INTO timewindow.history_growth SELECT _scope, coalesce(sum(growth), 0) FROM stored;
END $$;

-- Whether an entry is not its job's latest.
CREATE FUNCTION timewindow.is_superseded(_scope int, _job bytea, _position bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$ BEGIN
    PERFORM FROM timewindow.history
    WHERE scope = _scope AND sha256(job) = sha256(_job) AND _position < position
    ORDER BY id DESC LIMIT 1;
    RETURN FOUND;
END $$;

-- Deletes some of the entries that are before `_cutoff` or beyond the scope's room, so a backlog
-- clears by degrees. It costs next to nothing while the cutoff stays the same and there is room.
CREATE FUNCTION timewindow.prune(_scope int, _cutoff bigint) RETURNS void
-- With stale statistics the planner would judge every entry and then sort, not walk an index.
LANGUAGE plpgsql SET enable_sort = off SET jit = off AS $$
DECLARE
    batch CONSTANT int := 10000;
    s timewindow.scopes;
    deleted int; freed bigint; slack bigint; excess bigint; newest bigint;
BEGIN
    SELECT * INTO STRICT s FROM timewindow.scopes WHERE id = _scope FOR NO KEY UPDATE;
    WITH counted AS (DELETE FROM timewindow.history_growth WHERE scope = _scope RETURNING bytes)
    SELECT s.history_bytes + coalesce(sum(bytes), 0) INTO s.history_bytes FROM counted;

    IF s.pruned_to IS DISTINCT FROM _cutoff THEN
        WITH gone AS (
            DELETE FROM timewindow.history WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM timewindow.history
                WHERE scope = _scope AND at < _cutoff AND timewindow.is_superseded(scope, job, position)
                ORDER BY at LIMIT batch
            )) RETURNING bytes
        ) SELECT count(*), s.history_bytes - coalesce(sum(bytes), 0) INTO deleted, s.history_bytes FROM gone;
        s.pruned_to := CASE WHEN deleted < batch THEN _cutoff END;
    END IF;

    slack := s.history_room / 512;
    IF greatest(s.history_room, s.history_floor + slack) < s.history_bytes THEN
        excess := least(s.history_bytes - s.history_room + slack, 16 << 20);
        SELECT max((SELECT max(position) FROM timewindow.history WHERE scope = _scope AND failed = outcome))
        INTO newest FROM unnest(ARRAY[false, true]) outcome;
        -- Successes go first, until they reach back half as far as failures do.
        WITH oldest AS (
            SELECT place, sum(bytes) OVER (
                ORDER BY (newest - position) * (2 - outcome::int) DESC ROWS UNBOUNDED PRECEDING
            ) - bytes AS freed_before
            FROM unnest(ARRAY[false, true]) outcome, LATERAL (
                SELECT ctid AS place, position, bytes FROM timewindow.history
                WHERE scope = _scope AND failed = outcome AND timewindow.is_superseded(scope, job, position)
                ORDER BY position LIMIT excess / 200 + 1
            ) entry
        ), gone AS (
            DELETE FROM timewindow.history
            WHERE ctid = ANY (ARRAY(SELECT place FROM oldest WHERE freed_before < excess)) RETURNING bytes
        ) SELECT coalesce(sum(bytes), 0) INTO freed FROM gone;
        s.history_bytes := s.history_bytes - freed;
        s.history_floor := CASE WHEN freed < excess THEN s.history_bytes ELSE 0 END;
    END IF;
    UPDATE timewindow.scopes SET (history_bytes, history_floor, pruned_to)
        = (s.history_bytes, s.history_floor, s.pruned_to) WHERE id = _scope;
END $$;

-- The last `_wanted` successes and failures that match. The best index depends on the arguments.
CREATE FUNCTION timewindow.search(
    _scope int, _jobs bytea[], _since bigint, _until bigint, _only_failed boolean, _before bigint,
    _wanted bigint
) RETURNS SETOF timewindow.history
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    digests bytea[] := ARRAY(SELECT sha256(unnest(_jobs)));
    outcome boolean;
BEGIN
    FOREACH outcome IN ARRAY array_remove(ARRAY[true, nullif(_only_failed, true)], NULL) LOOP
        RETURN QUERY SELECT position, id, at, scope, bytes, failed, job, json, NULL::bytea
        FROM timewindow.history
        WHERE scope = _scope AND failed = outcome AND position < _before
            AND at BETWEEN _since AND _until AND (cardinality(digests) = 0 OR sha256(job) = ANY (digests))
        ORDER BY position DESC LIMIT _wanted;
    END LOOP;
END $$;
