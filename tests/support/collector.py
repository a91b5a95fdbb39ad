"""A loopback OTLP/HTTP collector, which keeps the spans and the bytes that it is sent."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.received, self.keys, self.status = [], b"", set(), 200

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, collector = self.rfile.read(int(self.headers["Content-Length"])), self.server
        sound = (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        status = collector.status if sound else 404
        collector.received += body
        collector.keys.add(self.headers["x-key"])
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans if status == 200 else ():
            collector.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
