-- active is when a session last got a message, or 0 until that is read from its log.
ALTER TABLE sessions ADD COLUMN title TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN active INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_active ON sessions (active);

-- A denied request stays until it expires, so that asking again bothers nobody.
ALTER TABLE pairings ADD COLUMN denied INTEGER NOT NULL DEFAULT 0;

-- Sign-ins to the console, and the links that lead to one. proof is what must
-- still hold for the identity, such as the hash of its token.
CREATE TABLE visits (
    hash     BLOB PRIMARY KEY,
    identity TEXT NOT NULL,
    proof    BLOB,
    link     INTEGER NOT NULL,
    expires  INTEGER NOT NULL
) WITHOUT ROWID;
