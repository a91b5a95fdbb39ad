"""Runs in a sandbox's network, and hands the daemon a new TCP socket for each byte that it is sent.

A socket stays in the network where it was made, so the daemon can listen and connect there with it.
It imports only what is built in, to start quickly.
"""

import _socket
import sys


def _serve(daemon: _socket.socket) -> None:
    """Make sockets until the daemon hangs up or dies."""
    try:
        while wanted := daemon.recv(1):
            made = _socket.socket(_socket.AF_INET6 if wanted == b"6" else _socket.AF_INET)
            descriptor = made.fileno().to_bytes(4, sys.byteorder)
            daemon.sendmsg([wanted], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
            made.close()
    except ConnectionError:
        return


if __name__ == "__main__":
    _serve(_socket.socket(fileno=0))
