"""State in, rows of styled text out. Nothing here reads markup, talks to the daemon or knows Textual."""
