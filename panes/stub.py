"""All that runs in a child's pane: it lends the terminal to the host, and lives as long as the host wants.

It is run as a script, by `python -I -S`. A dozen run at once, so it imports next to nothing.
"""

import _socket
import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    # `signal` only adds enums to this, which cost each pane a megabyte.
    import _signal as signal

RESIZED, RAN = b"r", b"d"


def _serve(path: str, token: str) -> bool:
    """Send this terminal to the host, and run what it orders. Returns whether a host took the pane on."""
    # Handlers, since a program that is run here would inherit an ignored signal.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, lambda _number, _frame: None)
    link, taken = _socket.socket(_socket.AF_UNIX), False
    try:
        link.connect(path)
        link.sendmsg([token.encode()], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, bytes(4))])
        signal.signal(signal.SIGWINCH, lambda _number, _frame: link.send(RESIZED))
        with open(link.fileno(), "rb", closefd=False) as orders:
            while True:
                (folder, argv, env), taken = marshal.load(orders), True
                # tmux opens a person's own splits in the folder of the pane that they split.
                if posix.access(folder, posix.X_OK):
                    posix.chdir(folder)
                if argv:
                    link.send(RAN + bytes([_run(argv, env)]))
    except (EOFError, OSError):
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        return taken


def _run(argv: list[str], env: dict[str, str]) -> int:
    import os
    import subprocess

    own = {name: os.environ[name] for name in ("TERM", "TMUX", "TMUX_PANE") if name in os.environ}
    try:
        return subprocess.call(argv, env=env | own) & 0xFF
    except OSError:
        return 127


if __name__ == "__main__" and not _serve(sys.argv[1], sys.argv[2]):
    import os

    # A pane that was only half made may still have `remain-on-exit`, and would stay for ever.
    _run([sys.argv[3], "kill-pane", "-t", os.environ["TMUX_PANE"]], dict(os.environ))
