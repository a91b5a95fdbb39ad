"""A real OpenSSH server on loopback, with keys and configuration of its own. It never reads ~/.ssh."""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil

USER = pwd.getpwuid(os.getuid()).pw_name


class Sshd:
    """`env` is the far side's environment. `command` is an `ssh` that knows this server as `box`.

    Each connection gets an `sshd -i`, so the test holds the sockets, and can cut them.
    """

    def __init__(self, folder, env):
        self.folder, self.env, self.refusing = folder, env, False
        self.connections = []
        folder.mkdir()
        for name in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        self.authorized = Path(shutil.copy(folder / "user.pub", folder / "authorized"))
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"box {(folder / 'host.pub').read_text()}")
        if os.getuid() == 0:
            # The service's start-up makes this, and root's sshd insists on it.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self._listener = socket.create_server(("127.0.0.1", 0))
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {self._listener.getsockname()[1]}\nUser {USER}\nHostKeyAlias box\n"
            f"IdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\nUpdateHostKeys no\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        self.command = shlex.join(["ssh", "-F", str(folder / "ssh_config")])
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._listener.close()
        self.cut()
        for connection, server in self.connections:
            connection.close()
            server.kill()
            server.wait()

    def cut(self):
        for connection, _ in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def processes(self):
        """The `sshd`s of the latest connection."""
        first = psutil.Process(self.connections[-1][1].pid)
        return [first, *(each for each in first.children(recursive=True) if each.name().startswith("sshd"))]

    def _accept(self):
        with suppress(OSError):
            while connection := self._listener.accept()[0]:
                if self.refusing:
                    connection.close()
                    continue
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server = subprocess.Popen(self._argv(), stdin=connection, stdout=connection)
                self.connections.append((connection, server))

    def _argv(self):
        # A file each: an sshd that read one while it was being rewritten would offer the system's host key.
        config = self.folder / f"sshd_config-{len(self.connections)}"
        config.write_text(
            f"HostKey {self.folder}/host\nAuthorizedKeysFile {self.authorized}\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in self.env.items()) + "\n"
        )
        program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        return [program, "-i", "-f", config, "-E", self.folder / "sshd.log"]
