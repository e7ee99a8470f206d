-- Run on a store of format 1, this adds what it lacks.
CREATE TABLE IF NOT EXISTS thinkwire_format (version INTEGER NOT NULL);
INSERT INTO thinkwire_format SELECT 2 WHERE NOT EXISTS (SELECT 1 FROM thinkwire_format);

CREATE TABLE IF NOT EXISTS thinkwire_channels (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    folder TEXT NOT NULL,
    head INTEGER NOT NULL,
    epoch TEXT NOT NULL,
    version TEXT NOT NULL,
    touched INTEGER NOT NULL,
    expires REAL,
    state TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS thinkwire_listing ON thinkwire_channels (folder, touched);
CREATE INDEX IF NOT EXISTS thinkwire_expiry ON thinkwire_channels (expires)
    WHERE expires IS NOT NULL;

CREATE TABLE IF NOT EXISTS thinkwire_entries (
    channel INTEGER NOT NULL,
    number INTEGER NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (channel, number)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS thinkwire_marks (
    channel INTEGER NOT NULL,
    mark TEXT NOT NULL,
    PRIMARY KEY (channel, mark)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS thinkwire_blobs (
    channel INTEGER NOT NULL,
    name TEXT NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (channel, name)
);

-- The last few seconds of changes, which other workers poll.
CREATE TABLE IF NOT EXISTS thinkwire_changes (
    number INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    writer INTEGER NOT NULL
);

CREATE TRIGGER IF NOT EXISTS thinkwire_erase AFTER DELETE ON thinkwire_channels BEGIN
    DELETE FROM thinkwire_entries WHERE channel = OLD.id;
    DELETE FROM thinkwire_marks WHERE channel = OLD.id;
    INSERT INTO thinkwire_changes (name, writer) VALUES (OLD.name, 0);
END;

CREATE TRIGGER IF NOT EXISTS thinkwire_erase_blobs AFTER DELETE ON thinkwire_channels BEGIN
    DELETE FROM thinkwire_blobs WHERE channel = OLD.id;
END;
