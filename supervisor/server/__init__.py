"""The session wire: a client's `connection`, its `calls` and their `dispatch`, and its `updates`."""
