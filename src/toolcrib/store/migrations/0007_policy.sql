ALTER TABLE toolcrib_calls ADD COLUMN tenant {id} NOT NULL DEFAULT '';
ALTER TABLE toolcrib_calls ADD COLUMN conversation {id} NOT NULL DEFAULT '';
ALTER TABLE toolcrib_calls ADD COLUMN owner TEXT NOT NULL DEFAULT '';   -- whose conversation, if not the caller's
ALTER TABLE toolcrib_calls ADD COLUMN policy TEXT NOT NULL DEFAULT '';  -- a JSON list of verdicts
ALTER TABLE toolcrib_calls ADD COLUMN labels TEXT NOT NULL DEFAULT '';  -- a JSON list: what the result carries

ALTER TABLE toolcrib_tickets ADD COLUMN run_id TEXT NOT NULL DEFAULT '';
ALTER TABLE toolcrib_runs ADD COLUMN tenant {id} NOT NULL DEFAULT '';
ALTER TABLE toolcrib_api_keys ADD COLUMN tenant {id} NOT NULL DEFAULT '';
ALTER TABLE toolcrib_accounts ADD COLUMN tenant {id} NOT NULL DEFAULT '';

-- The labels that conversations have taken. They outlive the calls that brought them.
CREATE TABLE toolcrib_labels (
    subject {id} NOT NULL,       -- a hash of the conversation's owner and the label
    conversation {id} NOT NULL,  -- '' for a call that had none
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (subject, conversation)
);
CREATE INDEX toolcrib_labels_by_time ON toolcrib_labels (subject, at);

-- The started calls that an entry's `after` can find. One that ends `ok` replaces those before it.
CREATE TABLE toolcrib_earlier_calls (
    call_id {id} NOT NULL,
    subject {id} NOT NULL,  -- a hash of the conversation's owner, the tool and the values under `same`
    conversation {id} NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    ended_at DOUBLE PRECISION NOT NULL,  -- 0 until its runner has ended it
    arguments TEXT NOT NULL,             -- as the handler got them, with secrets masked
    decimals TEXT NOT NULL,              -- JSON paths to what was a Decimal in them, or in the result
    PRIMARY KEY (call_id, subject)
);
CREATE INDEX toolcrib_earlier_calls_by_conversation ON toolcrib_earlier_calls (subject, conversation, started_at);
CREATE INDEX toolcrib_earlier_calls_by_time ON toolcrib_earlier_calls (subject, started_at);

-- What quotas count. Amounts are exact decimals, as text. Times here are microseconds.
CREATE TABLE toolcrib_counters (
    counter {id} NOT NULL,  -- a hash of what is measured, and for whom
    tool {id} NOT NULL,
    labels TEXT NOT NULL,   -- the tool's, when it last spent
    total TEXT NOT NULL,    -- of all time
    at BIGINT NOT NULL,     -- of its latest spending
    PRIMARY KEY (counter, tool)
);

CREATE TABLE toolcrib_spending (
    counter {id} NOT NULL,
    tool {id} NOT NULL,
    at BIGINT NOT NULL,
    call_id {id} NOT NULL,
    amount TEXT NOT NULL,
    total_before TEXT NOT NULL,  -- so that any window's sum is one subtraction
    PRIMARY KEY (counter, tool, at)
);
CREATE INDEX toolcrib_spending_by_call ON toolcrib_spending (call_id);
