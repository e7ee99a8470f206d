-- This is one transaction. Of the workers that start together, one at a time gets past the lock.
SELECT pg_advisory_xact_lock(hashtext('thinkwire'));

CREATE TABLE IF NOT EXISTS thinkwire_format (version integer PRIMARY KEY);
INSERT INTO thinkwire_format SELECT 2 WHERE NOT EXISTS (SELECT FROM thinkwire_format);

-- Users' text is kept as bytes, so that the database's encoding does not matter.
CREATE TABLE IF NOT EXISTS thinkwire_channels (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    folder text COLLATE "C" NOT NULL,
    head bigint NOT NULL DEFAULT 0,
    epoch text NOT NULL DEFAULT '',
    version text NOT NULL DEFAULT '',
    touched bigint NOT NULL DEFAULT 0,
    expires timestamptz,
    state bytea NOT NULL DEFAULT ''
) WITH (fillfactor = 50); -- Every append moves `head`, and with room in its page touches no index.
CREATE INDEX IF NOT EXISTS thinkwire_listing ON thinkwire_channels (folder, touched);
CREATE INDEX IF NOT EXISTS thinkwire_expiry ON thinkwire_channels (expires)
    WHERE expires IS NOT NULL;

CREATE TABLE IF NOT EXISTS thinkwire_entries (
    channel bigint REFERENCES thinkwire_channels ON DELETE CASCADE,
    number bigint,
    entry bytea NOT NULL,
    PRIMARY KEY (channel, number)
);

CREATE TABLE IF NOT EXISTS thinkwire_marks (
    channel bigint REFERENCES thinkwire_channels ON DELETE CASCADE,
    mark text COLLATE "C",
    PRIMARY KEY (channel, mark)
);

CREATE TABLE IF NOT EXISTS thinkwire_blobs (
    channel bigint REFERENCES thinkwire_channels ON DELETE CASCADE,
    name text COLLATE "C",
    data bytea NOT NULL,
    PRIMARY KEY (channel, name)
);

-- Which channels each transaction of the last minute changed. A notification only says to look.
CREATE TABLE IF NOT EXISTS thinkwire_changes (
    made_in xid8 PRIMARY KEY DEFAULT pg_current_xact_id(),
    made_at timestamptz NOT NULL DEFAULT now(),
    writer text NOT NULL,
    names text[] NOT NULL
);

CREATE OR REPLACE FUNCTION thinkwire_announce(writer text, names text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(names) > 0 THEN
        INSERT INTO thinkwire_changes (writer, names) VALUES (writer, names);
        PERFORM pg_notify('thinkwire', writer);
    END IF;
END $$;

-- Returns each write's new head, or null if the channel had another version.
-- A plan is kept for as long as the connection, so none may count on the tables being small.
CREATE OR REPLACE FUNCTION thinkwire_write(writer text, writes json) RETURNS bigint[]
LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '1s' AS $$
DECLARE
    heads bigint[] := array_fill(NULL::bigint, ARRAY[json_array_length(writes)]);
    changed text[];
    wanted record;
    stored record;
BEGIN
    FOR wanted IN
        SELECT * FROM ROWS FROM (json_to_recordset(writes) AS (
            channel text, expect text, entries text[], record json, marks text[], blob json,
            drop_blobs text[], erase boolean
        )) WITH ORDINALITY
        ORDER BY channel, ordinality -- All take their locks in one order, so none can deadlock.
    LOOP
        IF wanted.expect = '' AND NOT wanted.erase THEN
            INSERT INTO thinkwire_channels (name, folder)
            VALUES (wanted.channel, regexp_replace(wanted.channel, '/?[^/]*$', ''))
            ON CONFLICT DO NOTHING;
        END IF;
        SELECT id, version, head INTO stored FROM thinkwire_channels
        WHERE name = wanted.channel FOR NO KEY UPDATE;
        CONTINUE WHEN wanted.expect <> coalesce(stored.version, '');

        changed := changed || wanted.channel;
        IF wanted.erase THEN
            DELETE FROM thinkwire_channels WHERE id = stored.id;
            heads[wanted.ordinality] := 0;
            CONTINUE;
        END IF;

        heads[wanted.ordinality] := stored.head + cardinality(wanted.entries);
        INSERT INTO thinkwire_entries
        SELECT stored.id, stored.head + place, decode(entry, 'base64')
        FROM unnest(wanted.entries) WITH ORDINALITY AS added (entry, place);
        IF wanted.record IS NULL THEN
            UPDATE thinkwire_channels SET head = heads[wanted.ordinality] WHERE id = stored.id;
        ELSE
            UPDATE thinkwire_channels SET
                head = heads[wanted.ordinality],
                epoch = wanted.record ->> 'epoch',
                version = wanted.record ->> 'version',
                touched = (wanted.record ->> 'touched')::bigint,
                expires = now() + make_interval(secs => (wanted.record ->> 'keep')::float8),
                state = decode(wanted.record ->> 'state', 'base64')
            WHERE id = stored.id;
        END IF;
        IF cardinality(wanted.marks) > 0 THEN
            INSERT INTO thinkwire_marks SELECT stored.id, unnest(wanted.marks)
            ON CONFLICT DO NOTHING;
        END IF;
        IF cardinality(wanted.drop_blobs) > 0 THEN
            DELETE FROM thinkwire_blobs WHERE channel = stored.id AND name = ANY (wanted.drop_blobs);
        END IF;
        IF wanted.blob IS NOT NULL THEN
            INSERT INTO thinkwire_blobs
            VALUES (stored.id, wanted.blob ->> 'name', decode(wanted.blob ->> 'data', 'base64'))
            ON CONFLICT (channel, name) DO UPDATE SET data = excluded.data;
        END IF;
    END LOOP;
    PERFORM thinkwire_announce(writer, changed);
    RETURN heads;
END $$;

-- Returns a row for each read, in order. Being stable, it sees one snapshot throughout.
CREATE OR REPLACE FUNCTION thinkwire_read(reads json) RETURNS TABLE (
    clock float8, epoch text, version text, state bytea, touched bigint, head bigint,
    marks text[], lines bytea
)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    wanted record;
    stored record;
    channel_id bigint;
    entries bytea[];
    size bigint;
BEGIN
    clock := extract(epoch FROM clock_timestamp());
    FOR wanted IN
        SELECT * FROM json_to_recordset(reads)
        AS (channel text, after bigint, max_bytes bigint, marks text[])
    LOOP
        SELECT c.id, c.epoch, c.version, c.state, c.touched, c.head
        INTO channel_id, epoch, version, state, touched, head
        FROM thinkwire_channels AS c WHERE c.name = wanted.channel;
        marks := '{}';
        IF cardinality(wanted.marks) > 0 THEN
            marks := ARRAY(
                SELECT mark FROM thinkwire_marks
                WHERE channel = channel_id AND mark = ANY (wanted.marks)
            );
        END IF;
        entries := '{}';
        size := 0;
        IF wanted.max_bytes > 0 AND wanted.after < head THEN
            FOR stored IN
                SELECT number, entry FROM thinkwire_entries
                WHERE channel = channel_id AND number > wanted.after ORDER BY number
            LOOP
                EXIT WHEN size >= wanted.max_bytes;
                EXIT WHEN stored.number <> wanted.after + cardinality(entries) + 1; -- Damage.
                entries := entries || stored.entry;
                size := size + length(stored.entry);
            END LOOP;
        END IF;
        SELECT string_agg(entry, decode('0a', 'hex')) INTO lines FROM unnest(entries) AS entry;
        RETURN NEXT;
    END LOOP;
END $$;

-- Drops some of what has expired, and waits for nobody.
CREATE OR REPLACE FUNCTION thinkwire_expire() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dropped text[];
BEGIN
    IF pg_try_advisory_xact_lock(hashtext('thinkwire_expire')) THEN
        WITH gone AS (
            DELETE FROM thinkwire_channels WHERE id IN (
                SELECT id FROM thinkwire_channels WHERE expires <= now()
                LIMIT 100 FOR UPDATE SKIP LOCKED
            ) RETURNING name
        ) SELECT array_agg(name) INTO dropped FROM gone;
        PERFORM thinkwire_announce('', dropped);
        DELETE FROM thinkwire_changes WHERE made_at < now() - interval '1 minute';
    END IF;
END $$;
