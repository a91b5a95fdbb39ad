"""`axl mcp`: a server through which another agent runs Axl trees. `server` is the way in."""
