"""Trees of sessions. Start at `tree`, which makes every change to one.

`session` is one member, `lineage` answers questions, and `forest` holds the trees that are in memory.
`spawning` starts a child, `steering` is what people do, and `recovery` rebuilds a tree from its logs.
"""
