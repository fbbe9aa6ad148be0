-- A process of release 0.2 that still runs names this column. So it can no longer write a call.
ALTER TABLE toolcrib_chains RENAME COLUMN pruned_hash TO base_hash;

ALTER TABLE toolcrib_calls ADD COLUMN runner TEXT NOT NULL DEFAULT '';   -- its lease, while it runs with no ticket
ALTER TABLE toolcrib_calls ADD COLUMN context TEXT NOT NULL DEFAULT '';  -- JSON: see `CallRow`

-- One for each process that runs calls.
CREATE TABLE toolcrib_leases (
    id {id} NOT NULL PRIMARY KEY,
    alive_until DOUBLE PRECISION NOT NULL
) {keyed};

-- Handlers that go on after their call has ended.
DROP TABLE toolcrib_late_handlers;
CREATE TABLE toolcrib_late_handlers (
    call_id {id} NOT NULL PRIMARY KEY,
    lease {id} NOT NULL
);

-- What the policy looks back on: see conversations.py.
CREATE TABLE toolcrib_history (
    number {counted},
    subject {id} NOT NULL,
    conversation {id} NOT NULL,
    call_id {id} NOT NULL,
    kind TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    began BIGINT NOT NULL DEFAULT 0,
    arguments TEXT NOT NULL DEFAULT '',
    result TEXT NOT NULL DEFAULT '',
    decimals TEXT NOT NULL DEFAULT '',
    touched_by TEXT NOT NULL DEFAULT '',
    is_lasting INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX toolcrib_history_by_conversation ON toolcrib_history (subject, conversation, number);
CREATE INDEX toolcrib_history_by_subject ON toolcrib_history (subject, number);
CREATE INDEX toolcrib_history_by_call ON toolcrib_history (call_id);

CREATE TABLE toolcrib_claims (
    call_id {id} NOT NULL,
    subject {id} NOT NULL,
    conversation {id} NOT NULL,
    kind TEXT NOT NULL,  -- of the entry that takes its place, if nothing more is heard of the call
    lease {id} NOT NULL,
    PRIMARY KEY (subject, call_id)
) {keyed};

-- What quotas count: see spending.py. Amounts are exact decimals, as text.
CREATE TABLE toolcrib_spends (
    call_id {id} NOT NULL PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    tool TEXT NOT NULL,
    details TEXT NOT NULL
) {keyed};

CREATE TABLE toolcrib_measures (
    id BIGINT NOT NULL PRIMARY KEY,
    definition TEXT NOT NULL,
    renamed TEXT NOT NULL,
    built_at DOUBLE PRECISION NOT NULL,
    used_at DOUBLE PRECISION NOT NULL,
    has_gaps INTEGER NOT NULL
);

CREATE TABLE toolcrib_totals (
    counter {id} NOT NULL PRIMARY KEY,
    total TEXT NOT NULL,
    as_of DOUBLE PRECISION NOT NULL,
    behind_since DOUBLE PRECISION NOT NULL
) {keyed};

CREATE TABLE toolcrib_charges (
    call_id {id} NOT NULL,
    counter {id} NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    amount TEXT NOT NULL,
    PRIMARY KEY (call_id, counter)
) {keyed};
CREATE INDEX toolcrib_charges_by_counter ON toolcrib_charges (counter, expires);

PYTHON: first_history;
DROP TABLE toolcrib_earlier_calls;
DROP TABLE toolcrib_spending;
DROP TABLE toolcrib_counters;
