-- API keys. A key is 256 random bits, so a plain SHA-256 keeps it safe and can be looked up.
CREATE TABLE toolcrib_api_keys (
    hash {id} NOT NULL PRIMARY KEY,
    id {id} NOT NULL UNIQUE,  -- also the visible start of the key
    name {id} NOT NULL,
    roles TEXT NOT NULL,      -- a JSON list
    created_at DOUBLE PRECISION NOT NULL,
    revoked_at DOUBLE PRECISION NOT NULL  -- 0 while the key works
);
CREATE UNIQUE INDEX toolcrib_api_keys_active ON toolcrib_api_keys (name) WHERE revoked_at = 0;
