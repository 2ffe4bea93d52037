-- What stands in a chat only while a turn needs it: a typing sign, or a question's buttons.
CREATE TABLE leftovers (
    key     TEXT PRIMARY KEY,
    bot     TEXT NOT NULL,
    data    BLOB NOT NULL,
    created INTEGER NOT NULL
) WITHOUT ROWID;
