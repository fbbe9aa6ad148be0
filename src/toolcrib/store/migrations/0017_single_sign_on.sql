-- Who an account's owner is at the identity provider. Empty for an account with only a password.
ALTER TABLE toolcrib_accounts ADD COLUMN subject {id} NOT NULL DEFAULT '';
CREATE UNIQUE INDEX toolcrib_accounts_by_subject ON toolcrib_accounts (subject, tenant) WHERE subject <> '';
