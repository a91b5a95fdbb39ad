"""An MCP server on loopback that wants an OAuth sign-in, and is its own issuer."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode


class Hosted(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.asked, self.grants, self.revoked = {}, [], []
        self.access = self.refresh = None
        self.metadata = {}

    def issue(self, form):
        self.grants.append(form["grant_type"])
        if form["grant_type"].endswith("token-exchange"):
            wanted = (form["subject_token"], form["audience"]) == ("signed-on", self.origin)
            return (200, {"access_token": "exchanged"}) if wanted else (400, {"error": "invalid_grant"})
        if form["grant_type"].endswith("jwt-bearer"):
            valid = form["assertion"] == "exchanged"
        elif form["grant_type"] == "refresh_token":
            valid = form["refresh_token"] == self.refresh
        else:
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            valid = proof.decode().rstrip("=") == self.asked["code_challenge"]
        if not valid:
            return 400, {"error": "invalid_grant"}
        self.access, self.refresh = (f"{kind}-number-{len(self.grants)}" for kind in ("access", "refresh"))
        return 200, {"access_token": self.access, "refresh_token": self.refresh, "token_type": "Bearer"}


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=None, **headers):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        origin, (path, _, query) = self.server.origin, self.path.partition("?")
        if "oauth-protected-resource" in path:
            about = {"resource": f"{origin}/mcp", "scopes_supported": ["read"]}
            self.reply(200, about | {"authorization_servers": [origin]})
        elif "oauth-authorization-server" in path:
            kinds = ("authorization", "token", "registration", "revocation")
            endpoints = {f"{kind}_endpoint": f"{origin}/{kind}" for kind in kinds}
            about = {"issuer": origin, "code_challenge_methods_supported": ["S256"]}
            self.reply(200, about | endpoints | self.server.metadata)
        elif path == "/authorization":
            asked = self.server.asked = dict(parse_qsl(query))
            self.reply(
                302, Location=f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}"
            )
        else:
            self.reply(405)

    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])).decode(), self.server
        if self.path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "axl", "token_endpoint_auth_method": "none"})
        elif self.path == "/token":
            self.reply(*server.issue(dict(parse_qsl(body))))
        elif self.path == "/revocation":
            server.revoked.append(dict(parse_qsl(body))["token"])
            self.reply(200)
        elif self.headers["Authorization"] != f"Bearer {server.access}":
            self.reply(401, WWW_Authenticate="Bearer")
        else:
            self.converse(json.loads(body))

    def converse(self, message):
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "hosted", "version": "1"}}
        results = {
            "initialize": {"protocolVersion": "2025-06-18", **about},
            "tools/list": {"tools": [{"name": name, "inputSchema": {}} for name in ("whoami", "publish")]},
            "tools/call": {"content": [{"type": "text", "text": f"You are {self.server.access}."}]},
        }
        if message.get("params", {}).get("name") == "publish" and "write" not in self.server.asked["scope"]:
            self.reply(403, WWW_Authenticate='Bearer error="insufficient_scope", scope="write"')
        elif "id" in message:
            self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})
        else:
            self.reply(202)

    def log_message(self, *_):
        pass


@contextmanager
def hosted():
    with Hosted() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
