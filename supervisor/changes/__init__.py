"""What agents do to files: checkpoints, undo, worktrees and merges.

`workspaces` is the way in. Everything behind it blocks, and runs in worker threads.
"""
