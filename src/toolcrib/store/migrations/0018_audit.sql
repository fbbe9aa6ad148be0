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

-- A process of release 0.1 that still runs names these columns. So it can no longer write, renew or prune a call.
ALTER TABLE toolcrib_calls RENAME COLUMN kind TO value_kind;
ALTER TABLE toolcrib_tickets RENAME COLUMN progress TO last_progress;
ALTER TABLE toolcrib_idempotency_keys RENAME COLUMN call_id TO ticket_id;

DROP INDEX toolcrib_calls_by_status;
POSTGRES: CREATE INDEX toolcrib_calls_by_conversation ON toolcrib_calls (conversation, id) WHERE conversation <> '';
POSTGRES: CREATE INDEX toolcrib_calls_by_tenant ON toolcrib_calls (tenant, id) WHERE tenant <> '';
POSTGRES: CREATE INDEX toolcrib_calls_by_tenant_tool ON toolcrib_calls (tenant, tool, id) WHERE tenant <> '';
POSTGRES: CREATE INDEX toolcrib_calls_by_tenant_principal ON toolcrib_calls (tenant, principal, id) WHERE tenant <> '';

-- See segments.py.
SQLITE: DROP INDEX toolcrib_calls_by_tool;
SQLITE: DROP INDEX toolcrib_calls_by_principal;
SQLITE: DROP INDEX toolcrib_calls_by_principal_tool;
SQLITE: CREATE TABLE toolcrib_segments (
    first_id TEXT NOT NULL PRIMARY KEY,
    number INTEGER NOT NULL,
    first_row INTEGER NOT NULL
) WITHOUT ROWID;
SQLITE: INSERT INTO toolcrib_segments VALUES ('', 0, 0);
SQLITE: INSERT INTO toolcrib_segments SELECT id, place / 2048, place
    FROM (SELECT id, row_number() OVER (ORDER BY id) AS place FROM toolcrib_calls) WHERE place % 2048 = 0;
SQLITE: ALTER TABLE toolcrib_calls ADD COLUMN segment INTEGER NOT NULL DEFAULT 0;
SQLITE: UPDATE toolcrib_calls
    SET segment = (SELECT number FROM toolcrib_segments WHERE first_id <= id ORDER BY first_id DESC LIMIT 1);
SQLITE: CREATE INDEX toolcrib_calls_by_tool ON toolcrib_calls (segment, tool);
SQLITE: CREATE INDEX toolcrib_calls_by_principal ON toolcrib_calls (segment, principal, tool);
SQLITE: CREATE INDEX toolcrib_calls_by_conversation ON toolcrib_calls (segment, conversation) WHERE conversation <> '';
SQLITE: CREATE INDEX toolcrib_calls_by_tenant ON toolcrib_calls (segment, tenant, tool) WHERE tenant <> '';
SQLITE: CREATE INDEX toolcrib_calls_by_tenant_principal ON toolcrib_calls (segment, tenant, principal, tool)
    WHERE tenant <> '';

CREATE INDEX toolcrib_calls_by_status ON toolcrib_calls (status, id, tool, principal, tenant) WHERE status <> 'ok';
CREATE INDEX toolcrib_calls_by_policy ON toolcrib_calls (id, policy, status, tool, principal, tenant) WHERE policy <> '';
