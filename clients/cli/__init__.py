"""The `axl` command. It is the process host: the only code that launches a daemon."""
