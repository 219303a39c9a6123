-- Writes the heartbeat and asks for the lease. Safe to repeat. `holder` is null if the bid won.
-- The lock timeouts end the waits of clients that have long given up.
CREATE FUNCTION timewindow.acquire(
    _scope int, _format bigint, _token bytea, _heartbeat text, _term bigint, _worst_case bigint,
    OUT previous_heartbeat text, OUT holder bytea, OUT overdue boolean, OUT remaining bigint,
    OUT controls bytea[], OUT memo bytea
) LANGUAGE plpgsql SET lock_timeout = '25s' AS $$ DECLARE s timewindow.scopes; BEGIN
    SELECT * INTO STRICT s FROM timewindow.scopes WHERE id = _scope FOR NO KEY UPDATE;
    PERFORM timewindow.refuse_newer(s.format, _format);
    previous_heartbeat := s.heartbeat;
    remaining := timewindow.milliseconds_until(s.term_ends);
    IF 0 < remaining AND s.owner <> _token THEN
        UPDATE timewindow.scopes SET heartbeat = _heartbeat WHERE id = _scope;
        holder := s.owner;
        overdue := (s.overdue_at < clock_timestamp()) IS TRUE;
    ELSE
        UPDATE timewindow.scopes SET heartbeat = _heartbeat, format = _format, owner = _token,
            sequence = CASE WHEN owner = _token THEN sequence ELSE 0 END,
            term_ends = timewindow.from_now(_term), overdue_at = timewindow.from_now(_worst_case)
        WHERE id = _scope;
        controls := timewindow.get(_scope, true);
        memo := s.memo;
    END IF;
END $$;

-- Writes a batch, then renews the lease, or releases it if `_term` is null. Safe to repeat.
-- If a successor has come, it writes nothing and `held` is null.
CREATE FUNCTION timewindow.write(
    _scope int, _token bytea, _sequence bigint, _term bigint, _heartbeat text, _worst_case bigint,
    _keys bytea[], _records bytea[], _family bytea, _variant bytea, _note bytea,
    _cutoff bigint, _memo bytea, _jobs bytea[], _ids bigint[], _ats bigint[], _failed boolean[],
    _jsons bytea[], _outputs bytea[],
    OUT held boolean, OUT controls bytea[]
) LANGUAGE plpgsql SET lock_timeout = '25s' AS $$ DECLARE s timewindow.scopes; BEGIN
    SELECT * INTO s FROM timewindow.scopes WHERE id = _scope FOR NO KEY UPDATE;
    IF s.owner IS DISTINCT FROM _token THEN
        RETURN;
    END IF;
    held := 0 < timewindow.milliseconds_until(s.term_ends);
    IF s.sequence < _sequence THEN
        PERFORM timewindow.put(_scope, false, _keys, _records);
        IF 0 < cardinality(_jobs) THEN
            PERFORM timewindow.append(_scope, _jobs, _ids, _ats, _failed, _jsons, _outputs);
            PERFORM timewindow.prune(_scope, _cutoff);
            s.memo := _memo;
        END IF;
        IF _heartbeat IS NOT NULL THEN
            s.heartbeat := _heartbeat;
            s.overdue_at := timewindow.from_now(_worst_case);
        END IF;
        s.note := coalesce(_note, s.note);
    END IF;
    UPDATE timewindow.scopes SET sequence = greatest(sequence, _sequence), heartbeat = s.heartbeat,
        overdue_at = s.overdue_at, memo = s.memo, family = _family, variant = _variant, note = s.note,
        term_ends = CASE WHEN held THEN timewindow.from_now(_term) END
    WHERE id = _scope;
    controls := timewindow.get(_scope, true);
END $$;
