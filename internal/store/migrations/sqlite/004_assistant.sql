-- scope is a person's id, or a word that stands for one group. terms is the
-- text cut into search terms, since no tokenizer of SQLite's cuts Chinese into words.
CREATE TABLE notes (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    scope   TEXT NOT NULL,
    text    TEXT NOT NULL,
    terms   TEXT NOT NULL,
    created INTEGER NOT NULL,
    UNIQUE (scope, text)
);
CREATE INDEX notes_scope ON notes (scope, id);

-- Each term is indexed as SCOPE_TERM, so a search reads only its own scope's lists.
CREATE VIRTUAL TABLE notes_search USING fts5 (terms, content = '', detail = none, columnsize = 0, tokenize = "ascii tokenchars '_'");
INSERT INTO notes_search (notes_search, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER notes_added AFTER INSERT ON notes BEGIN
    INSERT INTO notes_search (rowid, terms)
    VALUES (new.id, new.scope || '_' || replace(new.terms, ' ', ' ' || new.scope || '_'));
END;
CREATE TRIGGER notes_deleted AFTER DELETE ON notes BEGIN
    INSERT INTO notes_search (notes_search, rowid, terms)
    VALUES ('delete', old.id, old.scope || '_' || replace(old.terms, ' ', ' ' || old.scope || '_'));
END;
CREATE TRIGGER notes_moved AFTER UPDATE ON notes BEGIN
    INSERT INTO notes_search (notes_search, rowid, terms)
    VALUES ('delete', old.id, old.scope || '_' || replace(old.terms, ' ', ' ' || old.scope || '_'));
    INSERT INTO notes_search (rowid, terms)
    VALUES (new.id, new.scope || '_' || replace(new.terms, ' ', ' ' || new.scope || '_'));
END;

-- due is NULL while a job is paused.
CREATE TABLE jobs (
    id     TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    due    INTEGER,
    job    BLOB NOT NULL
);
CREATE INDEX jobs_due ON jobs (due) WHERE due IS NOT NULL;
CREATE INDEX jobs_person ON jobs (person);
