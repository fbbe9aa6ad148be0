"""The registry as an MCP server, over HTTP and stdio. Only `http` needs more than the `mcp` extra."""
