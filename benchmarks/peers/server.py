"""One scripted model for every tool, on loopback, in the chat-completions and Responses formats.

A prompt names its part: `[[turn]]` is answered at once; `[[tree]]` starts children a to d, which start
two each; `[[stuck]]` is that tree with leaves that never answer.
"""

import json
import re
import select
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOLD_SECONDS = 2
"""How long each child holds its answer. With two levels of them, the model's own time is twice this."""


@dataclass
class Exchange:
    node: str
    """Empty for the root."""
    began: float
    kind: str = ""
    ended: float | None = None


def children_of(node):
    return {0: list("abcd"), 1: [f"{node}1", f"{node}2"]}.get(len(node), [])


def decide(body):
    """The node, the kind of reply, and its text or calls."""
    items = body.get("messages") or body["input"]
    said = json.dumps([item for item in items if item.get("role") == "user"])
    marks = re.findall(r"\[\[(turn|tree|stuck) ?(\w*)\]\]", said)
    if not marks or not body.get("tools"):
        return "", "aside", "Untitled"
    (work, node), everything = marks[-1], json.dumps(items)
    wanted = [] if work == "turn" else children_of(node)
    missing = [child for child in wanted if f"answer-of-{child}." not in everything]
    if not missing:
        return node, "stuck" if work == "stuck" else "answer", f"answer-of-{node or 'root'}."
    tools = json.dumps(body["tools"])
    if f"[[{work} {wanted[0]}]]" not in everything:
        return node, "spawn", [_spawn(tools, child, f"Do your part. [[{work} {child}]]") for child in wanted]
    if '"wait_agent"' in tools:
        started = dict(zip(wanted, re.findall(r'agent_id\\":\s*\\"([\w-]+)', everything), strict=True))
        return node, "wait", [("wait_agent", {"targets": [started[child] for child in missing]})]
    return node, "wait", "Waiting for my children."


def _spawn(tools, name, task):
    if '"spawn_agent"' in tools:
        return "spawn_agent", {"message": task}
    if '"subagent_type"' in tools:
        return "task", {"description": name, "prompt": task, "subagent_type": "general"}
    if '"subagent_message"' in tools:
        return "subagent", {"name": name, "task": task}
    return "subagent", {"agent": "w", "task": task}


def chat_events(reply):
    def chunk(choices, **more):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
        return f"data: {json.dumps(head | {'choices': choices} | more)}\n\n"

    def delta(content, end=None):
        return chunk([{"index": 0, "delta": content, "finish_reason": end}])

    if isinstance(reply, str):
        yield delta({"role": "assistant", "content": reply})
    else:
        for index, (name, arguments) in enumerate(reply):
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": index, "id": _identity("call"), "type": "function", "function": function}
            yield delta({"role": "assistant", "tool_calls": [call]})
    yield delta({}, "stop" if isinstance(reply, str) else "tool_calls")
    yield chunk([], usage={"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15})
    yield "data: [DONE]\n\n"


def responses_events(reply):
    def event(kind, **more):
        return f"event: response.{kind}\ndata: {json.dumps({'type': f'response.{kind}'} | more)}\n\n"

    identity = _identity("resp")
    yield event("created", response={"id": identity})
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply}]
        message = {"type": "message", "role": "assistant", "id": _identity("msg"), "content": content}
        yield event("output_item.done", item=message)
    else:
        for name, arguments in reply:
            call = {"type": "function_call", "call_id": _identity("call"), "namespace": "multi_agent_v1"}
            yield event("output_item.done", item=call | {"name": name, "arguments": json.dumps(arguments)})
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    yield event("completed", response={"id": identity, "usage": usage})


def _identity(kind):
    return f"{kind}_{uuid.uuid4().hex[:12]}"


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.exchanges = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def of_kind(self, kind):
        return [each for each in self.exchanges if each.kind == kind]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        began = time.monotonic()
        node, kind, reply = decide(json.loads(data))
        self.server.exchanges.append(exchange := Exchange(node, began, kind))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        hold = {"stuck": 600, "answer": HOLD_SECONDS * bool(node)}.get(kind, 0)
        # The socket becomes readable the moment that its client closes it.
        self.close_connection = bool(select.select([self.connection], [], [], hold)[0])
        events = responses_events if self.path.endswith("/responses") else chat_events
        data = "".join(events(reply)).encode()
        exchange.ended = time.monotonic()
        if not self.close_connection:
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data))
