CREATE TABLE hostd.upstream (
    format   integer NOT NULL,
    identity text NOT NULL
);
INSERT INTO hostd.upstream VALUES (1, gen_random_uuid());

-- A scope's row is its head. Whoever writes to the scope locks it first.
CREATE TABLE hostd.scopes (
    scope text COLLATE "C" PRIMARY KEY,
    seq   bigint NOT NULL DEFAULT 0,
    hash  bigint NOT NULL DEFAULT 0
);

-- json keeps a document's bytes. jsonb would rewrite them, and refuses \u0000.
CREATE TABLE hostd.rows (
    scope      text COLLATE "C" NOT NULL,
    collection text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    value      json NOT NULL,
    PRIMARY KEY (scope, collection, key)
);

CREATE TABLE hostd.log (
    scope   text COLLATE "C" NOT NULL,
    seq     bigint NOT NULL,
    hash    bigint NOT NULL,
    bytes   bigint NOT NULL,
    id      text,
    request bytea,
    at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (scope, seq)
);

-- What each transaction in the log left in the rows it changed; NULL is a deletion.
CREATE TABLE hostd.changes (
    scope      text COLLATE "C" NOT NULL,
    seq        bigint NOT NULL,
    collection text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    value      json,
    PRIMARY KEY (scope, seq, collection, key)
);

-- A rejection has seq 0, a code and a message.
CREATE TABLE hostd.receipts (
    scope   text COLLATE "C" NOT NULL,
    id      text COLLATE "C" NOT NULL,
    request bytea NOT NULL,
    seq     bigint NOT NULL,
    code    text NOT NULL,
    message text NOT NULL,
    PRIMARY KEY (scope, id)
);

-- The functions that machines may call as remote queries, and their names there.
CREATE TABLE hostd.queries (
    name     text PRIMARY KEY,
    function text NOT NULL
);

CREATE FUNCTION hostd.guard() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('hostd.writing', true) IS DISTINCT FROM 'on' THEN
        RAISE 'a direct write to hostd.rows would reach no machine'
            USING HINT = 'Use hostd.put, hostd.delete or hostd.write.';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON hostd.rows
    FOR EACH STATEMENT EXECUTE FUNCTION hostd.guard();

-- A row's share of its scope's hash; NULL for an absent row.
CREATE FUNCTION hostd.row_hash(collection text, key text, value json) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT ('x' || encode(substr(sha256(
        convert_to(collection, 'UTF8') || decode('00', 'hex') ||
        convert_to(key, 'UTF8') || decode('00', 'hex') ||
        convert_to(value::text, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint
$$;

-- A document as jsonb, with \u0001 for \u0000; NULL if jsonb cannot store one of its numbers.
CREATE FUNCTION hostd.doc(value json) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN replace(replace(value::text, E'\\\\', E'\\u005c'), E'\\u0000', E'\\u0001')::jsonb;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

-- Keeps other writers out of the scope until the transaction ends.
CREATE FUNCTION hostd.lock(scope text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM hostd.scopes s WHERE s.scope = lock.scope FOR UPDATE;
    IF NOT FOUND THEN
        INSERT INTO hostd.scopes VALUES (lock.scope) ON CONFLICT DO NOTHING;
        PERFORM FROM hostd.scopes s WHERE s.scope = lock.scope FOR UPDATE;
    END IF;
END $$;

-- Puts docs under keys, or deletes where a doc is NULL, and returns the place in
-- the log. All calls of one transaction share that place, so machines see them together.
CREATE FUNCTION hostd.write(scope text, collection text, keys text[], docs json[]) RETURNS bigint
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    setting text := 'hostd.seq_' || encode(substr(sha256(convert_to(write.scope, 'UTF8')), 1, 16), 'hex');
    place   bigint := nullif(current_setting(setting, true), '');
    delta   bigint;
    size    bigint;
BEGIN
    IF cardinality(keys) IS DISTINCT FROM cardinality(docs)
        OR coalesce(cardinality(keys), 0) <> (SELECT count(DISTINCT k) FROM unnest(keys) k) THEN
        RAISE 'hostd needs one document for each key, and each key once and not null' USING ERRCODE = '22023';
    END IF;
    IF octet_length(write.collection) NOT BETWEEN 1 AND 256
        OR EXISTS (SELECT FROM unnest(keys) k WHERE octet_length(k) NOT BETWEEN 1 AND 1024) THEN
        RAISE 'a key has 1 to 1,024 bytes, and a collection name 1 to 256' USING ERRCODE = '22023';
    END IF;
    IF EXISTS (SELECT FROM unnest(docs) d WHERE json_typeof(d) <> 'object' OR octet_length(d::text) > 16777216) THEN
        RAISE 'a document must be a JSON object of at most 16 MiB' USING ERRCODE = '22023';
    END IF;

    PERFORM hostd.lock(write.scope);
    IF place IS NULL THEN
        SELECT seq + 1 INTO place FROM hostd.scopes WHERE scope = write.scope;
        PERFORM set_config(setting, place::text, true);
        INSERT INTO hostd.log (scope, seq, hash, bytes) VALUES (write.scope, place, 0, 0);
    END IF;

    PERFORM set_config('hostd.writing', 'on', true);
    WITH given AS MATERIALIZED (
        -- Machines store documents without white space.
        SELECT k AS key, CASE WHEN d::text ~ E'[ \t\r\n]'
            THEN regexp_replace(d::text, E'("(?:[^"\\\\]|\\\\.)*")|[ \t\r\n]+', E'\\1', 'g')::json ELSE d END AS value
        FROM unnest(keys, docs) AS u (k, d)
    ), logged AS (
        INSERT INTO hostd.changes SELECT write.scope, place, write.collection, key, value FROM given
        ON CONFLICT (scope, seq, collection, key) DO UPDATE SET value = excluded.value
    ), stored AS (
        INSERT INTO hostd.rows SELECT write.scope, write.collection, key, value FROM given WHERE value IS NOT NULL
        ON CONFLICT (scope, collection, key) DO UPDATE SET value = excluded.value
    ), deleted AS (
        DELETE FROM hostd.rows WHERE scope = write.scope AND collection = write.collection
            AND key = ANY (ARRAY(SELECT key FROM given WHERE value IS NULL))
    )
    SELECT coalesce(bit_xor(coalesce(hostd.row_hash(write.collection, g.key, g.value), 0) # coalesce((
               SELECT hostd.row_hash(r.collection, r.key, r.value) FROM hostd.rows r
               WHERE r.scope = write.scope AND r.collection = write.collection AND r.key = g.key), 0)), 0),
           coalesce(sum(128 + octet_length(write.collection) + octet_length(g.key) + coalesce(octet_length(g.value::text), 0)), 0)
    INTO delta, size FROM given g;
    PERFORM set_config('hostd.writing', 'off', true);

    WITH head AS (UPDATE hostd.scopes SET seq = place, hash = hash # delta WHERE scope = write.scope RETURNING hash)
    UPDATE hostd.log SET hash = (SELECT hash FROM head), bytes = bytes + size WHERE scope = write.scope AND seq = place;
    PERFORM pg_notify('hostd', write.scope);
    RETURN place;
END $$;

CREATE FUNCTION hostd.put(scope text, collection text, key text, value json) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF value IS NULL THEN
        RAISE 'a document must be a JSON object, not NULL' USING ERRCODE = '22023', HINT = 'Use hostd.delete to remove a row.';
    END IF;
    RETURN hostd.write(scope, collection, ARRAY[key], ARRAY[value]);
END $$;

CREATE FUNCTION hostd.delete(scope text, collection text, key text) RETURNS bigint
LANGUAGE sql AS $$ SELECT hostd.write(scope, collection, ARRAY[key], ARRAY[NULL::json]) $$;

-- Drops all but the last keep transactions from the log, and returns how many went.
CREATE FUNCTION hostd.compact(scope text, keep bigint DEFAULT 0) RETURNS bigint LANGUAGE sql AS $$
    WITH edge AS (SELECT seq - keep AS seq FROM hostd.scopes s WHERE s.scope = compact.scope),
    changes AS (DELETE FROM hostd.changes c WHERE c.scope = compact.scope AND c.seq <= (SELECT seq FROM edge)),
    gone AS (DELETE FROM hostd.log l WHERE l.scope = compact.scope AND l.seq <= (SELECT seq FROM edge) RETURNING 1)
    SELECT count(*) FROM gone
$$;

-- Accepts the rows as they are, after they were changed past the guard. The gap
-- that it leaves in the log makes every machine take a snapshot.
CREATE FUNCTION hostd.rehash(scope text) RETURNS void LANGUAGE sql AS $$
    SELECT hostd.lock(scope);
    UPDATE hostd.scopes s SET seq = seq + 1, hash = (
        SELECT coalesce(bit_xor(hostd.row_hash(r.collection, r.key, r.value)), 0) FROM hostd.rows r WHERE r.scope = s.scope)
    WHERE s.scope = rehash.scope;
    SELECT pg_notify('hostd', scope);
$$;
