-- first_person is the id that the identity's person had before any linking, or
-- '' for the one derived from the identity. A person's aliases are these ids.
-- listed_chat is the last chat of "chatIds" in which they wrote.
ALTER TABLE identities ADD COLUMN first_person TEXT NOT NULL DEFAULT '';
ALTER TABLE identities ADD COLUMN listed_chat TEXT NOT NULL DEFAULT '';
ALTER TABLE identities ADD COLUMN in_tenant INTEGER NOT NULL DEFAULT 0;
CREATE INDEX identities_person ON identities (person);

CREATE TABLE blocks (person TEXT PRIMARY KEY) WITHOUT ROWID;

-- Sessions whose log was removed by hand. Their files and servers are still the owner's.
CREATE TABLE vacated (
    name  TEXT PRIMARY KEY COLLATE NOCASE,
    owner TEXT NOT NULL
) WITHOUT ROWID;
