"""`axl acp`: Axl as an editor's agent, over the Agent Client Protocol. `gateway` is the way in."""
