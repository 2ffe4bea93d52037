-- What the issuer last said of each "oidc:" identity, and when. email is '' unless
-- it is verified, and member_of has a group on each line.
CREATE TABLE sign_ons (
    account   TEXT PRIMARY KEY,
    issuer    TEXT NOT NULL,
    email     TEXT NOT NULL,
    member_of TEXT NOT NULL,
    stated    INTEGER NOT NULL
) WITHOUT ROWID;

-- Every address that has been verified, and the account that had it last.
CREATE TABLE addresses (
    address TEXT PRIMARY KEY,
    account TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX addresses_by_account ON addresses (account);

-- Codes by which a signed-in person joins a chat account. identity is '' until one has sent the code.
CREATE TABLE joins (
    account  TEXT PRIMARY KEY,
    code     TEXT NOT NULL UNIQUE,
    expires  INTEGER NOT NULL,
    identity TEXT NOT NULL,
    name     TEXT NOT NULL,
    bot      TEXT NOT NULL,
    language TEXT NOT NULL
) WITHOUT ROWID;
