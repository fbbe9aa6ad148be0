"""Tools from an MCP server."""
