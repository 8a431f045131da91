"""The agents that bide serves over MCP, a file for each."""
