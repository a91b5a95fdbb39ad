"""The daemon: the tree of sessions, their logs, recovery, the socket server and host control."""
