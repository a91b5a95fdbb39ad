"""The `axl` command. It is the process host: it launches the daemon, and starts the other clients.

`main` is the entry point. `catalog` lists the functions in `commands/`, and `grammar` makes a command line
of them. `host` reaches the daemon, `follow` sees a tree to its end, and `output` prints.
"""
