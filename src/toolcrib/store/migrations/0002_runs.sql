-- An agent's run that has paused for approval. Runs that never pause are not stored.
CREATE TABLE toolcrib_runs (
    id {id} NOT NULL PRIMARY KEY,
    principal TEXT NOT NULL,
    state TEXT NOT NULL,                   -- JSON, which holds secret arguments until the run ends
    holder TEXT NOT NULL,                  -- set while somebody resumes it
    held_until DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX toolcrib_runs_by_expiry ON toolcrib_runs (expires_at);
