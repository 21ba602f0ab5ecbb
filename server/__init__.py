"""The MCP server: `app` builds it, `tools` has its tools, and `results` their typed facts."""
