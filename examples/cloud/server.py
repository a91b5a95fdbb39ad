"""A pretend hosting service on this machine: `python3 server.py [PORT]`. Its token is `demo-token`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

TOKEN = "demo-token"
NUMBERS = count(3)
RECORDS = {
    "servers": [
        {"id": "s1", "name": "web", "region": "fra", "status": "running", "disk_percent": 41},
        {"id": "s2", "name": "shop", "region": "nyc", "status": "stopped", "disk_percent": 97},
    ],
    "sites": [
        {"id": "w1", "domain": "blog.example", "server": "s1", "https": True},
        {"id": "w2", "domain": "shop.example", "server": "s2", "https": False},
    ],
}


def answer(method, steps, query, body):
    kind, *rest = steps
    if kind not in RECORDS:
        return 404, {"error": "no such route"}
    records = RECORDS[kind]
    if not rest and method == "POST":
        new = {"id": f"s{next(NUMBERS)}", "status": "running"} if kind == "servers" else {}
        records.append((new or {"id": f"w{next(NUMBERS)}"}) | body)
        return 201, records[-1]
    if not rest:
        return 200, [each for each in records if query.items() <= each.items()]
    record = next((each for each in records if each["id"] == rest[0]), None)
    match method, rest[1:]:
        case _ if record is None:
            return 404, {"error": f"{rest[0]} does not exist"}
        case "GET", []:
            return 200, record
        case "GET", ["logs"]:
            return 200, [{"path": f"/page/{n}", "status": 502 if n % 7 == 0 else 200} for n in range(2000)]
        case "POST", ["reboot"]:
            record["status"] = "running"
            return 200, record
        case "DELETE", []:
            records.remove(record)
            return 200, {"deleted": record["id"]}
    return 404, {"error": "no such route"}


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = 401, {"error": "wrong token"}
        if self.headers.get("Authorization") == f"Bearer {TOKEN}":
            status, reply = answer(self.command, url.path.split("/")[1:], dict(parse_qsl(url.query)), body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_DELETE = serve


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8642), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
