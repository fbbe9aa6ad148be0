-- A call's tool and version, repeated beside its state, so that one index leads to the head of each queue.
ALTER TABLE toolcrib_tickets ADD COLUMN queue_tool {id} NOT NULL DEFAULT '';
ALTER TABLE toolcrib_tickets ADD COLUMN queue_version {id} NOT NULL DEFAULT '';
UPDATE toolcrib_tickets SET
    queue_tool = coalesce((SELECT tool FROM toolcrib_calls c WHERE c.id = toolcrib_tickets.id), ''),
    queue_version = coalesce((SELECT version FROM toolcrib_calls c WHERE c.id = toolcrib_tickets.id), '')
WHERE state <> 'done';
CREATE INDEX toolcrib_tickets_queued ON toolcrib_tickets (queue_tool, queue_version, background, id)
WHERE state = 'ready' AND (background = 1 OR requirement <> '');
