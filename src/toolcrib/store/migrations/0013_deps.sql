ALTER TABLE toolcrib_tickets ADD COLUMN needs_deps INTEGER NOT NULL DEFAULT 0;

-- For listing a caller's paused runs. A run that ended before this column was added has 0 too.
ALTER TABLE toolcrib_runs ADD COLUMN ended INTEGER NOT NULL DEFAULT 0;
CREATE INDEX toolcrib_runs_by_caller ON toolcrib_runs (principal) WHERE ended = 0;
