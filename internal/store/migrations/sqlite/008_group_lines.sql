-- What was said in groups without addressing the bot. key is as in the inbox.
-- behind is the last inbox row of the conversation that was waiting when the line came.
-- shown_in is the key of the message that took it to the model, or is '' until one has.
CREATE TABLE group_lines (
    seq          INTEGER PRIMARY KEY AUTOINCREMENT,
    key          TEXT NOT NULL UNIQUE,
    bot          TEXT NOT NULL,
    conversation TEXT NOT NULL,
    identity     TEXT NOT NULL,
    user_id      TEXT NOT NULL,
    name         TEXT NOT NULL,
    text         TEXT NOT NULL,
    files        TEXT NOT NULL,
    written      INTEGER NOT NULL,
    behind       INTEGER NOT NULL,
    edited       INTEGER NOT NULL DEFAULT 0,
    shown_in     TEXT NOT NULL DEFAULT ''
);
CREATE INDEX group_lines_conversation ON group_lines (conversation, seq);
