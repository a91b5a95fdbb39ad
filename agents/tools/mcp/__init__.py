"""The MCP client: `entries` reads what is configured, `server` keeps a connection, `link` uses the SDK."""
