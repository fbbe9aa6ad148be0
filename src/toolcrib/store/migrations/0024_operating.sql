-- Whose an event is, if it is about no call: the tenant of its account, key, connection or caller.
ALTER TABLE toolcrib_events ADD COLUMN tenant TEXT NOT NULL DEFAULT '';

-- Calls are found and counted by what their callers got: see searching.py.
ALTER TABLE toolcrib_calls ADD COLUMN told_status TEXT NOT NULL DEFAULT '';
DROP INDEX toolcrib_calls_by_status;
CREATE INDEX toolcrib_calls_by_status
    ON toolcrib_calls ((coalesce(nullif(told_status, ''), status)), id, tool, principal, tenant, status, told_status)
    WHERE coalesce(nullif(told_status, ''), status) <> 'ok';
DROP INDEX toolcrib_calls_by_policy;
CREATE INDEX toolcrib_calls_by_policy ON toolcrib_calls (id, policy, status, tool, principal, tenant, told_status)
    WHERE policy <> '';

-- An empty principal stands for a whole tenant, or with an empty tenant for everyone.
CREATE TABLE toolcrib_suspensions (
    tenant TEXT NOT NULL,
    principal TEXT NOT NULL,
    is_tenants_own INTEGER NOT NULL,  -- made by someone of that tenant, who may then lift it
    actor TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, principal, is_tenants_own)
);

CREATE TABLE toolcrib_erasures (
    end_id {id} NOT NULL,  -- it covers the calls whose ids sort before this
    tenant TEXT NOT NULL,
    principal TEXT NOT NULL,
    actor TEXT NOT NULL,
    PRIMARY KEY (end_id, tenant, principal)
);

-- Whose conversation a run is in, as in toolcrib_calls. Erasing them takes the run too.
ALTER TABLE toolcrib_runs ADD COLUMN owner TEXT NOT NULL DEFAULT '';

PYTHON: no_statistics;
