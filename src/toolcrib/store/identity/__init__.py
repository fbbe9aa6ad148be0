"""Who may come in: keys, accounts, second factors and connections."""
