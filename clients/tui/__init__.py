"""The terminal UI, for the root and for each pane."""
