"""Children as tmux panes. A pane is only a view: nothing here can lose an agent's work.

`host` follows a tree and is what the TUI talks to; `control` reaches a host from another process, and
`launch` gets a command into tmux. `wanted`, `placement` and `layout` decide, `tiles` and `borders` act, and
`tmux` and `survey` are the trusted adapter. `stub` hands a pane's terminal to a `view`, whose `driver` draws.
"""
