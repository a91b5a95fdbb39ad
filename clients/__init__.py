"""What people run: the command line (`cli`) and the terminal UI (`tui`)."""
