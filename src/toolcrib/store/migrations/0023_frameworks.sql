-- For a call that another agent framework made: see ticket.py.
ALTER TABLE toolcrib_tickets ADD COLUMN framework TEXT NOT NULL DEFAULT '';
ALTER TABLE toolcrib_tickets ADD COLUMN kept TEXT NOT NULL DEFAULT '';
