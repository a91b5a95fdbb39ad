"""What a page can ask for. Each goes through the page's own connection, so the daemon judges it."""
