ALTER TABLE toolcrib_tickets ADD COLUMN editable TEXT NOT NULL DEFAULT '';     -- a JSON list of argument names
ALTER TABLE toolcrib_tickets ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;   -- how often approvers have edited it
-- What the call was before any edit, so that a repeat of it joins the edited one. Erased when done.
ALTER TABLE toolcrib_tickets ADD COLUMN first_fingerprint TEXT NOT NULL DEFAULT '';
CREATE INDEX toolcrib_tickets_edited ON toolcrib_tickets (first_fingerprint) WHERE first_fingerprint <> '';
