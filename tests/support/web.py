"""`axl web` as a test uses it."""

import json
from urllib.parse import urlsplit


class Web:
    """A running gateway. `link` is the one that it printed."""

    def __init__(self, axl, *arguments):
        self.axl, self.port, self._arguments = axl, 0, arguments

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.process = self.axl.popen("web", "--json", "--port", str(self.port), *self._arguments)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.link = json.loads(line)["links"][0]
        self.port = urlsplit(self.link).port
        self.origin = f"http://127.0.0.1:{self.port}"

    def stop(self):
        self.process.terminate()
        errors = self.process.communicate(timeout=30)[1]
        assert "Traceback" not in errors, errors
