ALTER TABLE toolcrib_api_keys ADD COLUMN expires_at DOUBLE PRECISION NOT NULL DEFAULT 0;  -- 0 for never
ALTER TABLE toolcrib_api_keys ADD COLUMN used_at DOUBLE PRECISION NOT NULL DEFAULT 0;     -- to the minute
