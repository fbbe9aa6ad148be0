-- Times are seconds since 1970. An absent text is '', not NULL, which Python is slow to bind.

-- The audit log: one row a call. Ids sort by the time that the call began.
CREATE TABLE toolcrib_calls (
    id {id} NOT NULL PRIMARY KEY,
    tool {id} NOT NULL,
    version TEXT NOT NULL,
    risk TEXT NOT NULL,
    principal {id} NOT NULL,
    status {id} NOT NULL,
    duration_ms DOUBLE PRECISION NOT NULL,
    arguments TEXT NOT NULL,  -- with secrets masked
    repairs TEXT NOT NULL,    -- a JSON list
    text TEXT NOT NULL,       -- what the model read
    whole TEXT NOT NULL,      -- the uncut text, if it was cut
    kind TEXT NOT NULL,       -- how the text gives the value back: 'text', 'json' or ''
    detail TEXT NOT NULL      -- for operators only
);
CREATE INDEX toolcrib_calls_by_tool ON toolcrib_calls (tool, id);
CREATE INDEX toolcrib_calls_by_principal ON toolcrib_calls (principal, id);
CREATE INDEX toolcrib_calls_by_principal_tool ON toolcrib_calls (principal, tool, id);
CREATE INDEX toolcrib_calls_by_status ON toolcrib_calls (status, id, tool, principal) WHERE status <> 'ok';

-- The state of a call that must outlive its process: risky, in the background, or with a key.
CREATE TABLE toolcrib_tickets (
    id {id} NOT NULL PRIMARY KEY,
    state TEXT NOT NULL,        -- pending, ready, running, done
    caller TEXT NOT NULL,
    payload TEXT NOT NULL,      -- the real arguments, erased when done
    fingerprint TEXT NOT NULL,  -- set while an identical call may join this one
    requirement TEXT NOT NULL,
    decisions TEXT NOT NULL,
    note TEXT NOT NULL,
    background INTEGER NOT NULL,
    idempotent INTEGER NOT NULL,
    has_secrets INTEGER NOT NULL,
    deadline DOUBLE PRECISION NOT NULL,  -- when the approval or the runner's lease lapses, 0 for never
    runner TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    progress TEXT NOT NULL,
    media TEXT NOT NULL
);
CREATE INDEX toolcrib_tickets_open ON toolcrib_tickets (state, deadline) WHERE state <> 'done';
CREATE INDEX toolcrib_tickets_joinable ON toolcrib_tickets (fingerprint) WHERE fingerprint <> '';

-- Keys are stored hashed, and the digest is keyed by them, so it cannot be used to guess a secret argument.
CREATE TABLE toolcrib_idempotency_keys (
    key_hash {id} NOT NULL PRIMARY KEY,
    digest TEXT NOT NULL,
    call_id {id} NOT NULL
);
CREATE INDEX toolcrib_idempotency_keys_by_call ON toolcrib_idempotency_keys (call_id);

-- Who did what, and when: to a call, or (with no call_id) to a tool.
CREATE TABLE toolcrib_events (
    number {serial},
    at DOUBLE PRECISION NOT NULL,
    call_id {id} NOT NULL,
    tool {id} NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX toolcrib_events_by_call ON toolcrib_events (call_id, number);
CREATE INDEX toolcrib_events_by_tool ON toolcrib_events (tool, number);

CREATE TABLE toolcrib_versions (
    tool {id} NOT NULL,
    version {id} NOT NULL,
    position INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    description TEXT NOT NULL,
    parameters TEXT NOT NULL,
    risk TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    held INTEGER NOT NULL,
    PRIMARY KEY (tool, version)
);
CREATE INDEX toolcrib_versions_held ON toolcrib_versions (tool) WHERE held = 1;

-- What operators have changed. Each change takes the next revision, which other processes watch.
CREATE TABLE toolcrib_tools (
    name {id} NOT NULL PRIMARY KEY,
    enabled INTEGER NOT NULL,
    pinned TEXT NOT NULL,
    revision INTEGER NOT NULL
);
CREATE INDEX toolcrib_tools_by_revision ON toolcrib_tools (revision);
