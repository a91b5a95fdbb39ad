"""One session's run. `runner` drives the agent loop, and the rest is what that loop is given."""
