"""The `axl` command. It is the process host: the only code that launches a daemon.

`main` is the entry point. `catalog` lists the functions in `commands/`, and `grammar` makes a command line
of them. `host` and `launcher` reach the daemon, `follow` sees a tree to its end, and `output`, `tables` and
`transcript` print.
"""
