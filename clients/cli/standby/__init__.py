"""A process that has done the command line's imports, and forks to run each short command. Linux only.

Imports are most of a command's time. `handover` gives a command to that process, `__main__` is the process,
and `terms` says which commands may go, and starts it. Whenever it cannot serve, a command runs by itself.
"""
