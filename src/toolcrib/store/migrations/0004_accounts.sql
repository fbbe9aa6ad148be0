-- The people who sign in to the console. Passwords and tokens are stored only as hashes.
CREATE TABLE toolcrib_accounts (
    name {id} NOT NULL PRIMARY KEY,
    roles TEXT NOT NULL,     -- a JSON list
    contact TEXT NOT NULL,   -- an Apprise address, for one-time codes
    password TEXT NOT NULL,  -- empty until its owner has chosen one
    enabled INTEGER NOT NULL
);

CREATE TABLE toolcrib_account_tokens (
    hash {id} NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,      -- session, or a one-time link: first, password, entry
    account {id} NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX toolcrib_account_tokens_by_account ON toolcrib_account_tokens (account);

-- Recent wrong passwords, so that replicas share one allowance.
CREATE TABLE toolcrib_password_tries (
    subject {id} NOT NULL PRIMARY KEY,
    tries INTEGER NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);

-- Finds the latest decisions among any number of calls that needed none.
CREATE INDEX toolcrib_tickets_asked ON toolcrib_tickets (id) WHERE requirement <> '';
