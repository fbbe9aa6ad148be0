-- Both are JSON, and are erased when the call is done.
ALTER TABLE toolcrib_tickets ADD COLUMN question TEXT NOT NULL DEFAULT '';  -- the handler's latest
ALTER TABLE toolcrib_tickets ADD COLUMN answer TEXT NOT NULL DEFAULT '';    -- for the process that runs it
