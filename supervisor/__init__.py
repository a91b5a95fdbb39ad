"""The daemon. `daemon` is its life, and `services` what all its parts share.

A request arrives in `server/` and changes a tree in `trees/`, which writes to `logs/`. `runs/` drives each
agent's loop, under the terms that `config/` reads. Each other folder is one feature, and says which.
`direct` calls tools with no session, `doctor` checks the set-up, and `faults` words Axl's own.
"""
