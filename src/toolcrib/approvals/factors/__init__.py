"""Second factors: authenticator apps, one-time codes and passkeys."""
