"""What agents do to files: checkpoints, undo, worktrees and merges.

`service` applies them to a tree's sessions, through `workspaces`. Everything behind that blocks, and runs
in worker threads.
"""
