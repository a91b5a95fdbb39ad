"""What the daemon and its clients agree on: events and their meaning, requests, frames, settings, paths."""
