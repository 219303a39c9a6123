-- Work that one of several replicas does. It has a claimant until it is settled.
CREATE TABLE timewindow.claims (
    scope    int NOT NULL REFERENCES timewindow.scopes ON DELETE CASCADE,
    digest   bytea NOT NULL,
    claimant bytea,
    outcome  bytea,
    ends     timestamptz NOT NULL,
    PRIMARY KEY (scope, digest)
);
CREATE INDEX ON timewindow.claims (scope, ends);

-- Claims a piece of work, or renews the claim; with no claimant, settles it. Returns the claim as it
-- then stands. Safe to repeat.
CREATE FUNCTION timewindow.claim(_scope int, _key bytea, _claimant bytea, _outcome bytea, _hold bigint)
RETURNS timewindow.claims LANGUAGE plpgsql SET lock_timeout = '25s' AS $$
DECLARE standing timewindow.claims; BEGIN
    INSERT INTO timewindow.claims AS was
    VALUES (_scope, sha256(_key), _claimant, _outcome, timewindow.from_now(_hold))
    ON CONFLICT (scope, digest) DO UPDATE
    SET (claimant, outcome, ends) = (excluded.claimant, excluded.outcome, excluded.ends)
    WHERE _claimant IS NULL OR was.claimant = _claimant OR was.ends <= clock_timestamp();
    SELECT * INTO STRICT standing FROM timewindow.claims WHERE scope = _scope AND digest = sha256(_key);
    DELETE FROM timewindow.claims WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM timewindow.claims WHERE scope = _scope AND ends < now()
        ORDER BY ends LIMIT 100 FOR UPDATE SKIP LOCKED
    ));
    RETURN standing;
END $$;
