ALTER TABLE notes ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
CREATE INDEX notes_pinned ON notes (scope, id) WHERE pinned;

-- An index of the handbook, which can be rebuilt from its files. stamp stands
-- for a file's size and time, and digest for its content. Both are '' until all its passages are in.
CREATE TABLE knowledge_files (
    path    TEXT PRIMARY KEY,
    stamp   TEXT NOT NULL,
    digest  TEXT NOT NULL,
    problem TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE passages (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    path    TEXT NOT NULL,
    heading TEXT NOT NULL,
    text    TEXT NOT NULL
);
CREATE INDEX passages_path ON passages (path);
CREATE VIRTUAL TABLE passages_search USING fts5 (terms, content = '', contentless_delete = 1, detail = none, tokenize = "ascii tokenchars '_'");

-- Each note and passage has a row here. model is what made the vector, or '' while there is none.
CREATE TABLE note_vectors (id INTEGER PRIMARY KEY, model TEXT NOT NULL DEFAULT '', vector BLOB);
CREATE INDEX note_vectors_model ON note_vectors (model);
INSERT INTO note_vectors (id) SELECT id FROM notes;
CREATE TRIGGER note_vector_added AFTER INSERT ON notes BEGIN
    INSERT INTO note_vectors (id) VALUES (new.id);
END;
CREATE TRIGGER note_vector_deleted AFTER DELETE ON notes BEGIN
    DELETE FROM note_vectors WHERE id = old.id;
END;

CREATE TABLE passage_vectors (id INTEGER PRIMARY KEY, model TEXT NOT NULL DEFAULT '', vector BLOB);
CREATE INDEX passage_vectors_model ON passage_vectors (model);
CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN
    INSERT INTO passage_vectors (id) VALUES (new.id);
END;
CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
    DELETE FROM passage_vectors WHERE id = old.id;
    DELETE FROM passages_search WHERE rowid = old.id;
END;
