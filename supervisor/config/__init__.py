"""What users and projects configure: trusted settings, MCP servers, catalogs, roles, skills and commands."""
