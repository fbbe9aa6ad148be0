-- The call that brought the label, if that is known.
ALTER TABLE toolcrib_labels ADD COLUMN call_id TEXT NOT NULL DEFAULT '';
ALTER TABLE toolcrib_labels ADD COLUMN tool TEXT NOT NULL DEFAULT '';

-- What `trusted` reads: see trusted.py.
CREATE TABLE toolcrib_trusted (
    number {counted},
    conversation {id} NOT NULL,
    name {id} NOT NULL,
    source {id} NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    arguments TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE UNIQUE INDEX toolcrib_trusted_by_name ON toolcrib_trusted (conversation, name, source);
