-- For a call that its caller runs: see ticket.py.
ALTER TABLE toolcrib_tickets ADD COLUMN permit TEXT NOT NULL DEFAULT '';

-- The names to which some process has given a handler. No other process may authorize them.
CREATE TABLE toolcrib_handlers (tool TEXT PRIMARY KEY);
