-- What the schema has gained since the first release. It leaves the format at 1, and all that
-- the release does working. A restore of an older dump may leave parts of it behind.
LOCK TABLE hostd.upstream, hostd.scopes;
ALTER TABLE hostd.upstream ADD COLUMN revision integer NOT NULL DEFAULT 2;

-- By collection: {"version": N, "seq": its place in the log, "raised": whether machines have written at a lower one}.
ALTER TABLE hostd.scopes ADD COLUMN schemas jsonb NOT NULL DEFAULT '{}';

-- A machine acknowledges its receipts up to a place in the log, and they go.
ALTER TABLE hostd.receipts ADD COLUMN machine text COLLATE "C";
CREATE INDEX receipts_unacknowledged ON hostd.receipts (scope, machine, seq) WHERE machine IS NOT NULL;
CREATE TABLE IF NOT EXISTS hostd.machines (
    scope        text COLLATE "C" NOT NULL,
    machine      text COLLATE "C" NOT NULL,
    acknowledged bigint NOT NULL,
    PRIMARY KEY (scope, machine)
);
DELETE FROM hostd.machines;
-- The log then keeps a late copy of a transaction from applying again, whichever build sends it.
CREATE UNIQUE INDEX log_ids ON hostd.log (scope, id) WHERE id IS NOT NULL;

-- Each role may do to hostd.machines what it may to hostd.receipts.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT (aclexplode(relacl)).* FROM pg_class WHERE oid = 'hostd.receipts'::regclass LOOP
        EXECUTE format('GRANT %s ON hostd.machines TO %s', given.privilege_type,
            CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
    END LOOP;
END $$;

-- Machines of the first release do not say at which schema version they write.
CREATE OR REPLACE FUNCTION hostd.guard_schemas() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    raised text;
BEGIN
    SELECT c.collection INTO raised FROM written c JOIN hostd.scopes s USING (scope)
    WHERE (s.schemas -> c.collection -> 'raised')::boolean
        AND (SELECT id FROM hostd.log l WHERE l.scope = c.scope AND l.seq = c.seq) IS NOT NULL LIMIT 1;
    IF FOUND THEN
        RAISE 'the schema version of "%" has been raised, and this hostd is too old to write to it: upgrade it', raised;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER guard_schemas AFTER INSERT ON hostd.changes REFERENCING NEW TABLE AS written FOR EACH STATEMENT
    WHEN (current_setting('hostd.schemas_checked', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION hostd.guard_schemas();
