"""The commands. Each takes a `Host`, declares its options for typer, and may return an exit status."""
