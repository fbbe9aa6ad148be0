-- What selection has learnt about each tool.
CREATE TABLE toolcrib_lessons (
    tenant {id} NOT NULL,  -- empty for callers that have none
    tool {id} NOT NULL,
    revision BIGINT NOT NULL,  -- rises with every commit, so a replica reads only what has changed
    lessons TEXT NOT NULL,     -- a JSON list, oldest first
    PRIMARY KEY (tenant, tool)
);
CREATE INDEX toolcrib_lessons_revision ON toolcrib_lessons (revision);
