"""The `bash` and `job` tools (`shell`), and how a command is started, sandboxed, captured and ended."""
