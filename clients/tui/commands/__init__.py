"""What people can ask of the TUI. `table` lists every slash command."""
