-- Lets a whole batch of writes be one statement. Python gives up the GIL around each statement,
-- and a busy worker takes milliseconds to hand it back: too long to sit on the write lock.

-- A slot per place in a batch, so that no statement is needed to clear them.
CREATE TEMP TABLE heads (place INTEGER PRIMARY KEY, batch INTEGER, head INTEGER);

CREATE TEMP VIEW writes (
    batch, writer, place, blob, name, expect, erase, entries, marks, drop_blobs, blob_name,
    folder, epoch, version, touched, expires, state
) AS SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0;

CREATE TEMP TRIGGER write INSTEAD OF INSERT ON writes
WHEN NOT NEW.erase
    AND NEW.expect = coalesce((SELECT version FROM thinkwire_channels WHERE name = NEW.name), '')
BEGIN
    INSERT INTO thinkwire_channels (name, folder, head, epoch, version, touched, expires, state)
        SELECT NEW.name, NEW.folder, 0, NEW.epoch, NEW.version, NEW.touched, NEW.expires, NEW.state
        WHERE NEW.version IS NOT NULL
        ON CONFLICT (name) DO UPDATE SET
            epoch = NEW.epoch, version = NEW.version, touched = NEW.touched,
            expires = NEW.expires, state = NEW.state;
    INSERT INTO thinkwire_entries
        SELECT channel.id, channel.head + entry.key + 1, entry.value
        FROM thinkwire_channels AS channel, json_each(NEW.entries) AS entry
        WHERE channel.name = NEW.name;
    UPDATE thinkwire_channels SET head = head + json_array_length(NEW.entries)
        WHERE name = NEW.name;
    INSERT OR IGNORE INTO thinkwire_marks
        SELECT channel.id, mark.value
        FROM thinkwire_channels AS channel, json_each(NEW.marks) AS mark
        WHERE channel.name = NEW.name;
    DELETE FROM thinkwire_blobs
        WHERE json_array_length(NEW.drop_blobs)
            AND channel = (SELECT id FROM thinkwire_channels WHERE name = NEW.name)
            AND name IN (SELECT value FROM json_each(NEW.drop_blobs));
    REPLACE INTO thinkwire_blobs
        SELECT id, NEW.blob_name, coalesce(NEW.blob, x'') FROM thinkwire_channels
        WHERE name = NEW.name AND NEW.blob_name IS NOT NULL;
    INSERT INTO thinkwire_changes (name, writer) VALUES (NEW.name, NEW.writer);
    REPLACE INTO heads
        SELECT NEW.place, NEW.batch, head FROM thinkwire_channels WHERE name = NEW.name;
END;

CREATE TEMP TRIGGER erase INSTEAD OF INSERT ON writes
WHEN NEW.erase AND (
    NEW.expect IS NULL
    OR NEW.expect = coalesce((SELECT version FROM thinkwire_channels WHERE name = NEW.name), '')
)
BEGIN
    DELETE FROM thinkwire_channels WHERE name = NEW.name;
    REPLACE INTO heads VALUES (NEW.place, NEW.batch, 0);
END;
