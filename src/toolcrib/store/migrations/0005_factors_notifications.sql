-- Authenticator apps and passkeys.
CREATE TABLE toolcrib_factors (
    id {id} NOT NULL PRIMARY KEY,  -- for a passkey, its credential's id
    person {id} NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    material TEXT NOT NULL,        -- an authenticator's shared secret, or a passkey's public key
    counter BIGINT NOT NULL,       -- the last time step or signature count that was accepted
    created_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX toolcrib_factors_by_person ON toolcrib_factors (person);

-- What a person has been asked to answer. A new challenge replaces the one before it.
CREATE TABLE toolcrib_challenges (
    person {id} NOT NULL,
    kind {id} NOT NULL,
    subject {id} NOT NULL,  -- what an answer is good for, usually an approval's id
    value TEXT NOT NULL,    -- of a one-time code, only a salted hash
    expires_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (person, kind, subject)
);

-- One row for each pending call and each place that is to hear of it.
CREATE TABLE toolcrib_deliveries (
    target {id} NOT NULL,   -- a hash, since addresses hold passwords
    call_id {id} NOT NULL,
    deadline DOUBLE PRECISION NOT NULL,  -- the approval's, which is new if the call has to ask again
    attempts INTEGER NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,  -- when to try next: after the deadline, once it is delivered
    PRIMARY KEY (target, call_id, deadline)
);
