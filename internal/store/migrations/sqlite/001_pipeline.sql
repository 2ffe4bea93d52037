-- Times are Unix milliseconds.

CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- A row is waiting (state 0), then finished (1) with the log lines that may not
-- be synced yet, then retired (2): emptied, and kept only to recognise a repeat.
CREATE TABLE inbox (
    seq          INTEGER PRIMARY KEY,
    key          TEXT NOT NULL UNIQUE,
    conversation TEXT NOT NULL,
    state        INTEGER NOT NULL DEFAULT 0,
    message      BLOB,
    crashes      INTEGER NOT NULL DEFAULT 0,
    preview      TEXT NOT NULL DEFAULT '',
    lines        BLOB,
    answer       BLOB,
    received     INTEGER NOT NULL
);
CREATE INDEX inbox_open ON inbox (seq) WHERE state < 2;

CREATE TABLE outbox (
    seq     INTEGER PRIMARY KEY,
    bot     TEXT NOT NULL,
    chat    TEXT NOT NULL,
    reply   BLOB NOT NULL,
    sent    INTEGER NOT NULL DEFAULT 0,
    created INTEGER NOT NULL
);
CREATE INDEX outbox_chat ON outbox (bot, chat, seq);

-- An index of the logs, which can be rebuilt from them.
CREATE TABLE sessions (
    seq     INTEGER PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE COLLATE NOCASE,
    channel TEXT NOT NULL,
    id      TEXT NOT NULL,
    owner   TEXT NOT NULL
);
CREATE INDEX sessions_id ON sessions (channel, id);
CREATE INDEX sessions_channel ON sessions (channel, seq);
CREATE INDEX sessions_owner ON sessions (owner, channel, seq);

-- role is what pairing granted, if anything. bot is where they last wrote.
CREATE TABLE identities (
    identity TEXT PRIMARY KEY,
    person   TEXT NOT NULL,
    name     TEXT NOT NULL DEFAULT '',
    role     TEXT NOT NULL DEFAULT '',
    bot      TEXT NOT NULL DEFAULT ''
) WITHOUT ROWID;

CREATE TABLE tokens (
    name    TEXT PRIMARY KEY,
    hash    BLOB NOT NULL UNIQUE,
    role    TEXT NOT NULL,
    created INTEGER NOT NULL
);

CREATE TABLE pairings (
    code     TEXT PRIMARY KEY,
    identity TEXT NOT NULL UNIQUE,
    name     TEXT NOT NULL,
    bot      TEXT NOT NULL,
    language TEXT NOT NULL,
    expires  INTEGER NOT NULL
);
