-- What operators and owners did. actor is an identity, and via a channel.
CREATE TABLE acts (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    via     TEXT NOT NULL,
    act     TEXT NOT NULL,
    subject TEXT NOT NULL
);
CREATE INDEX acts_at ON acts (at);

-- 0 means never.
ALTER TABLE tokens ADD COLUMN expires INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tokens ADD COLUMN used INTEGER NOT NULL DEFAULT 0;
