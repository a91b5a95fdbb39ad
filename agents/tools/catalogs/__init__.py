"""HTTP APIs as tools: `format` and `openapi` read a catalog, `request` builds a call, `client` sends it."""
