"""A loopback HTTP API that records each request, and answers as a test tells it to."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    headers: tuple
    body: bytes

    def header(self, name):
        return {key.lower(): value for key, value in self.headers}.get(name.lower())


class Api:
    def __init__(self):
        self.requests = []
        self.replies = []
        """Used in order: `(status, body, headers)`, "drop" or "hang". Then `{"ok": true}`."""
        self._closed = threading.Event()
        api = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                api.requests.append(Seen(self.command, self.path, tuple(self.headers.items()), body))
                reply = api.replies.pop(0) if api.replies else (200, {"ok": True}, {})
                if reply == "hang":
                    api._closed.wait()
                if reply not in ("drop", "hang"):
                    self.send_response(reply[0])
                    for name, value in reply[2].items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(
                        reply[1] if isinstance(reply[1], bytes) else json.dumps(reply[1]).encode()
                    )

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()


def openapi(operations, url="http://127.0.0.1:9"):
    """A document of that many operations, five for each kind of thing."""
    paths, schemas = {}, {}
    for number in range(operations // 5):
        kind = f"kind{number}"
        fields = {f"field{n}": {"type": "string", "description": f"Field {n} of it."} for n in range(8)}
        schemas[kind] = {"type": "object", "required": ["field0"], "properties": fields}

        def operation(verb, kind=kind):
            content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind}"}}}
            body = {"requestBody": {"content": content}} if verb in ("create", "update") else {}
            about = {"operationId": f"{verb}_{kind}", "tags": [kind], "summary": f"{verb.title()} a {kind}."}
            return {**about, **body, "responses": {"200": {"description": "Done."}}}

        paths[f"/{kind}"] = {"get": operation("list"), "post": operation("create")}
        paths[f"/{kind}/{{id}}"] = {
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}],
            "get": operation("show"),
            "put": operation("update"),
            "delete": operation("delete"),
        }
    return {"openapi": "3.0.3", "servers": [{"url": url}], "paths": paths, "components": {"schemas": schemas}}
