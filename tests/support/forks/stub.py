"""`stub.py SOCKET ARGUMENTS`: have the server fork a process in its place, and end as that one ends."""

# The public modules around these would double the time that this takes.
import _signal
import _socket
import marshal
import posix
import sys

link = _socket.socket(_socket.AF_UNIX)
link.connect(sys.argv[1])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
request = marshal.dumps((sys.argv[2:], posix.getcwd(), posix.environ, posix.umask(0)))
link.sendmsg([len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
link.sendall(request)
pid = int.from_bytes(link.recv(4))
if not pid:
    sys.exit("The fork server has ended. AXL_TEST_COLD=1 runs the tests without it.")
for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
    _signal.signal(number, lambda number, _: posix.kill(pid, number))
status = int.from_bytes(link.recv(4) or b"\x01", signed=True)
if status < 0:
    if -status != _signal.SIGKILL:
        _signal.signal(-status, _signal.SIG_DFL)
    posix.kill(posix.getpid(), -status)
posix._exit(status)
