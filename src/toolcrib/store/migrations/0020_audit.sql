-- Seals: see chains.py. `first_seals.py` then seals what the store holds, in the same transaction.
CREATE TABLE toolcrib_chains (
    chain INTEGER NOT NULL PRIMARY KEY,
    log TEXT NOT NULL,
    pruned BIGINT NOT NULL,  -- the last link that pruning has dropped
    pruned_hash TEXT NOT NULL,
    number BIGINT NOT NULL,  -- the last link
    hash TEXT NOT NULL,
    signature TEXT NOT NULL
);

CREATE TABLE toolcrib_seals (
    chain INTEGER NOT NULL,
    number BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    added TEXT NOT NULL,  -- JSON lists of entries
    removed TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (chain, number)
);

ALTER TABLE toolcrib_calls ADD COLUMN origin TEXT NOT NULL DEFAULT '0.1';  -- '' if sealed when it was written
ALTER TABLE toolcrib_tickets ADD COLUMN signature TEXT NOT NULL DEFAULT '';  -- of an unfinished call

-- A process of release 0.1 that still runs names these columns, so from here on it can write no call.
ALTER TABLE toolcrib_calls RENAME COLUMN kind TO value_kind;
ALTER TABLE toolcrib_tickets RENAME COLUMN progress TO last_progress;

DROP INDEX toolcrib_calls_by_status;
CREATE INDEX toolcrib_calls_by_status ON toolcrib_calls (status, id, tool, principal, tenant) WHERE status <> 'ok';
CREATE INDEX toolcrib_calls_by_policy ON toolcrib_calls (id, policy, tool, principal, tenant) WHERE policy <> '';

POSTGRES: CREATE INDEX toolcrib_calls_by_conversation ON toolcrib_calls (conversation, id) WHERE conversation <> '';
POSTGRES: CREATE INDEX toolcrib_calls_by_tenant ON toolcrib_calls (tenant, id) WHERE tenant <> '';

-- SQLite's indexes are written by the calling process. Led by a caller, they would take a page for each call.
-- Led by a segment, which is a range of some thousands of ids, a whole batch falls on a few pages.
SQLITE: CREATE TABLE toolcrib_segments (first_id TEXT NOT NULL PRIMARY KEY, number INTEGER NOT NULL) WITHOUT ROWID;
SQLITE: INSERT INTO toolcrib_segments VALUES ('', 0);
SQLITE: INSERT INTO toolcrib_segments SELECT id || '0', 1 FROM toolcrib_calls ORDER BY id DESC LIMIT 1;
SQLITE: ALTER TABLE toolcrib_calls ADD COLUMN segment INTEGER NOT NULL DEFAULT 0;
SQLITE: DROP INDEX toolcrib_calls_by_tool;
SQLITE: DROP INDEX toolcrib_calls_by_principal;
SQLITE: DROP INDEX toolcrib_calls_by_principal_tool;
SQLITE: CREATE INDEX toolcrib_calls_by_tool ON toolcrib_calls (segment, tool, id);
SQLITE: CREATE INDEX toolcrib_calls_by_principal ON toolcrib_calls (segment, principal, id, tool, tenant);
SQLITE: CREATE INDEX toolcrib_calls_by_conversation ON toolcrib_calls (segment, conversation, id)
    WHERE conversation <> '';
SQLITE: CREATE INDEX toolcrib_calls_by_tenant ON toolcrib_calls (segment, tenant, id, tool) WHERE tenant <> '';
