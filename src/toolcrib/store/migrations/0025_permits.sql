-- For a call that its caller runs: see ticket.py.
ALTER TABLE toolcrib_tickets ADD COLUMN permit TEXT NOT NULL DEFAULT '';
