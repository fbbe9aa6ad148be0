"""The web console: server-rendered pages where people approve calls and see what their agents do."""
