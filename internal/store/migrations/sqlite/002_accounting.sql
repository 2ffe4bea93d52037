CREATE TABLE audit (
    seq          INTEGER PRIMARY KEY,
    at           INTEGER NOT NULL,
    person       TEXT NOT NULL,
    identity     TEXT NOT NULL,
    channel      TEXT NOT NULL,
    conversation TEXT NOT NULL,
    tool         TEXT NOT NULL,
    input        TEXT NOT NULL,
    decision     TEXT NOT NULL,
    approver     TEXT NOT NULL,
    outcome      TEXT NOT NULL,
    millis       INTEGER NOT NULL
);

-- day is a UTC date, 2026-12-31.
CREATE TABLE usage (
    day          TEXT NOT NULL,
    person       TEXT NOT NULL,
    identity     TEXT NOT NULL,
    conversation TEXT NOT NULL,
    model        TEXT NOT NULL,
    turns        INTEGER NOT NULL,
    input        INTEGER NOT NULL,
    output       INTEGER NOT NULL,
    cached       INTEGER NOT NULL,
    PRIMARY KEY (day, person, identity, conversation, model)
) WITHOUT ROWID;
