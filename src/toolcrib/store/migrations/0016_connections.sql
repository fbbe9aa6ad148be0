-- What OAuth keeps for each caller and source: tokens, and sign-ins that are under way.
CREATE TABLE toolcrib_connections (
    id {id} PRIMARY KEY,
    source {id} NOT NULL,
    owner {id} NOT NULL,  -- a digest of the tenant and the caller's id
    kind {id} NOT NULL,
    sealed TEXT NOT NULL,  -- encrypted
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION
);
CREATE INDEX toolcrib_connections_source ON toolcrib_connections (source, kind, created_at);
