"""Tools that come from elsewhere: Python modules, MCP servers and OpenAPI documents."""
