-- cost is in billionths of a US dollar. unpriced counts the tokens that it leaves out.
ALTER TABLE usage ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
UPDATE usage SET unpriced = input + output;

-- The sums of usage.cost that caps are checked against. payer is a person, a token's identity or 'total'.
CREATE TABLE costs (
    payer TEXT NOT NULL,
    day   TEXT NOT NULL,
    cost  INTEGER NOT NULL,
    PRIMARY KEY (payer, day)
) WITHOUT ROWID;

-- Who has heard that a cap is near. period is a UTC day or month, 2026-12.
CREATE TABLE cost_warnings (
    payer  TEXT NOT NULL,
    period TEXT NOT NULL,
    PRIMARY KEY (payer, period)
) WITHOUT ROWID;
