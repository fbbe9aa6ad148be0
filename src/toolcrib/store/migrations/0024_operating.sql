-- Whose an event is, if it is about no call: the tenant of its account, key, connection or caller.
ALTER TABLE toolcrib_events ADD COLUMN tenant TEXT NOT NULL DEFAULT '';
