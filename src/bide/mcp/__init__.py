"""The MCP server, and its registration with agent hosts."""
