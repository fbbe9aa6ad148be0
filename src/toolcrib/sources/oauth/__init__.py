"""OAuth towards an upstream. The protocol is the MCP SDK's; this binds it to our callers and our store."""
