-- A reason is JSON: its code, and the values that its text is made from. Earlier rows have none.
ALTER TABLE toolcrib_calls ADD COLUMN reason TEXT NOT NULL DEFAULT '';
ALTER TABLE toolcrib_events ADD COLUMN reason TEXT NOT NULL DEFAULT '';

-- The arguments that defaults and validators add to the payload, or change in it, as a JSON object.
ALTER TABLE toolcrib_tickets ADD COLUMN resolved TEXT NOT NULL DEFAULT '';  -- erased when done
ALTER TABLE toolcrib_tickets ADD COLUMN resolved_masked TEXT NOT NULL DEFAULT '';

-- Handlers that still run after their call has timed out or was cancelled.
CREATE TABLE toolcrib_late_handlers (
    call_id {id} NOT NULL PRIMARY KEY,
    alive_until DOUBLE PRECISION NOT NULL  -- renewed by the handler's process
);
