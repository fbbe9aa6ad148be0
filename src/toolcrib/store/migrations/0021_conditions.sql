ALTER TABLE toolcrib_calls ADD COLUMN policy_version TEXT NOT NULL DEFAULT '';
ALTER TABLE toolcrib_calls ADD COLUMN explanation TEXT NOT NULL DEFAULT '';  -- JSON: see explaining.py
ALTER TABLE toolcrib_calls ADD COLUMN lookup_for TEXT NOT NULL DEFAULT '';   -- the call that the policy was judging

CREATE TABLE toolcrib_policies (
    version {id} NOT NULL PRIMARY KEY,
    text TEXT NOT NULL,
    reads_transcripts INTEGER NOT NULL
);

-- What `calls` and `user_messages` read: see transcripts.py.
CREATE TABLE toolcrib_transcripts (
    number {counted},
    conversation {id} NOT NULL,
    tool {id} NOT NULL,
    call_id {id} NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    is_open INTEGER NOT NULL,
    lease {id} NOT NULL,
    decimals TEXT NOT NULL,
    arguments TEXT NOT NULL,
    result TEXT NOT NULL
);
CREATE UNIQUE INDEX toolcrib_transcripts_by_conversation ON toolcrib_transcripts (conversation, tool, call_id);

CREATE TABLE toolcrib_gaps (
    conversation {id} NOT NULL,
    tool {id} NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    latest DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (conversation, tool)
) {keyed};

PYTHON: first_gaps;
