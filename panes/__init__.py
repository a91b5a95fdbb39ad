"""Panes: tmux as a view of a tree."""
