-- Users' text is bytea, which takes NUL and ignores the database's encoding. It is indexed by its
-- digest, since an index refuses long values.
CREATE TABLE timewindow.scopes (
    id            int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name          bytea NOT NULL,
    format        bigint NOT NULL DEFAULT 0,
    heartbeat     text,
    -- The last holder's token and its last write; the end of its term, unless it gave that back.
    owner         bytea,
    sequence      bigint NOT NULL DEFAULT 0,
    term_ends     timestamptz,
    overdue_at    timestamptz,
    family        bytea,
    variant       bytea,
    note          bytea,
    memo          bytea,
    history_room  bigint NOT NULL DEFAULT 512 << 20,
    history_bytes bigint NOT NULL DEFAULT 0,
    -- What pruning last had to leave although it was over the room, and its last finished cutoff.
    history_floor bigint NOT NULL DEFAULT 0,
    pruned_to     bigint
);
CREATE UNIQUE INDEX ON timewindow.scopes (sha256(name));

CREATE TABLE timewindow.records (
    scope      int NOT NULL REFERENCES timewindow.scopes ON DELETE CASCADE,
    is_control boolean NOT NULL,
    key        bytea NOT NULL,
    json       bytea NOT NULL
);
CREATE UNIQUE INDEX ON timewindow.records (scope, is_control, sha256(key));
-- Without a primary key, a table that is published for replication would refuse updates.
ALTER TABLE timewindow.records REPLICA IDENTITY FULL;

CREATE FUNCTION timewindow.refuse_newer(stored bigint, supported bigint) RETURNS void
LANGUAGE plpgsql STABLE AS $$ BEGIN
    IF supported < stored THEN
        RAISE 'format % is newer than %', stored, supported USING ERRCODE = 'TW001';
    END IF;
END $$;

-- The schema's version. Every later version keeps this function: older programs call it first.
CREATE FUNCTION timewindow.check_version(supported int) RETURNS int
LANGUAGE plpgsql STABLE AS $$ DECLARE stored int; BEGIN
    SELECT version INTO STRICT stored FROM timewindow.version;
    PERFORM timewindow.refuse_newer(stored, supported);
    RETURN stored;
END $$;

-- A scope's id, or null. Refuses a newer schema and, unless `_format` is null, newer records.
CREATE FUNCTION timewindow.find_scope(_version int, _name bytea, _format bigint) RETURNS int
LANGUAGE plpgsql STABLE AS $$ DECLARE stored record; BEGIN
    PERFORM timewindow.check_version(_version);
    SELECT id, format INTO stored FROM timewindow.scopes WHERE sha256(name) = sha256(_name);
    PERFORM timewindow.refuse_newer(stored.format, _format);
    RETURN stored.id;
END $$;

-- The same, but it creates the scope.
CREATE FUNCTION timewindow.open_scope(_version int, _name bytea, _format bigint) RETURNS int
LANGUAGE plpgsql AS $$ DECLARE _scope int := timewindow.find_scope(_version, _name, _format); BEGIN
    IF _scope IS NULL THEN
        INSERT INTO timewindow.scopes (name) VALUES (_name) ON CONFLICT DO NOTHING;
        _scope := timewindow.find_scope(_version, _name, _format);
    END IF;
    RETURN _scope;
END $$;

-- A scope's records or controls: key, JSON, key, JSON.
CREATE FUNCTION timewindow.get(_scope int, _is_control boolean) RETURNS bytea[]
LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN ARRAY(SELECT unnest(ARRAY[key, json]) FROM timewindow.records
                 WHERE scope = _scope AND is_control = _is_control);
END $$;

-- Sets records or controls. A null removes one.
CREATE FUNCTION timewindow.put(_scope int, _is_control boolean, _keys bytea[], _jsons bytea[])
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM timewindow.records WHERE scope = _scope AND is_control = _is_control AND sha256(key)
        = ANY (ARRAY(SELECT sha256(k) FROM unnest(_keys, _jsons) AS given (k, j) WHERE j IS NULL));
    INSERT INTO timewindow.records
    SELECT _scope, _is_control, k, j FROM unnest(_keys, _jsons) AS given (k, j) WHERE j IS NOT NULL
    ON CONFLICT (scope, is_control, sha256(key)) DO UPDATE SET json = excluded.json;
END $$;

-- Times are the server's, and are read after any wait for a lock.
CREATE FUNCTION timewindow.from_now(milliseconds bigint) RETURNS timestamptz LANGUAGE sql
AS $$ SELECT clock_timestamp() + milliseconds * interval '1 millisecond' $$;

CREATE FUNCTION timewindow.milliseconds_until(moment timestamptz) RETURNS bigint LANGUAGE sql
AS $$ SELECT greatest(ceil(extract(epoch FROM moment - clock_timestamp()) * 1000), 0)::bigint $$;
