-- conversation is '' for a server of mcp.json. fingerprint identifies the
-- settings that the catalog was read with.
CREATE TABLE mcp_catalogs (
    conversation TEXT NOT NULL,
    server       TEXT NOT NULL,
    fingerprint  TEXT NOT NULL,
    catalog      BLOB NOT NULL,
    PRIMARY KEY (conversation, server)
);

-- Encrypted values. kind says what owner is: a conversation for a session's MCP
-- server, a person for a grant, and nothing for an MCP server's login.
CREATE TABLE sealed (
    kind  TEXT NOT NULL,
    owner TEXT NOT NULL,
    name  TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (kind, owner, name)
);
