"""Loopback servers that speak the providers' streaming formats, for the real client classes."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI


@contextmanager
def provider(*replies, pause=0):
    """Answers each request with the next list of events, or the next function of the request."""
    remaining = list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if callable(remaining[0]):
                self.respond(*remaining.pop(0)(self.path, server.requests[-1]))
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            try:
                for event in remaining.pop(0):
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
                    server.hung_up.wait(pause)
            except OSError:
                server.hung_up.set()

        def respond(self, status, headers, body):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.hung_up = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.hung_up.set()
            server.shutdown()


def openai(server, **options):
    options = {"stream_usage": True, "max_retries": 0, **options}
    return ChatOpenAI(model="gpt-test", base_url=server.url, api_key="MARK-key", **options)


def anthropic(server, **options):
    options = {"max_tokens": 99, "max_retries": 0, **options}
    return ChatAnthropic(model="claude-test", base_url=server.url, api_key="MARK-key", **options)


def completion(*deltas, finish="stop"):
    def chunk(choices, **more):
        base = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
        return base | {"model": "gpt-test", "choices": choices, **more}

    deltas = [{"content": delta} if isinstance(delta, str) else delta for delta in deltas]
    return [
        *(chunk([{"index": 0, "delta": {"role": "assistant", **delta}}]) for delta in deltas),
        chunk([{"index": 0, "delta": {}, "finish_reason": finish}]),
        chunk([], usage={"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}),
    ]


def call_deltas(name, *fragments):
    opening = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": ""}}
    rest = [{"function": {"arguments": fragment}} for fragment in fragments]
    return [{"tool_calls": [{"index": 0, **call}]} for call in (opening, *rest)]


def message(*blocks, stop="end_turn"):
    """An Anthropic message. A block is its opening value, followed by its deltas."""
    opening = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-test"}
    opening |= {"content": [], "usage": {"input_tokens": 7, "output_tokens": 0}}
    events = [{"type": "message_start", "message": opening}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": 7, "output_tokens": 3}
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
    return [*events, {"type": "message_stop"}]


def text_block(*texts):
    return [{"type": "text", "text": ""}, *({"type": "text_delta", "text": t} for t in texts)]


def use_block(name, *fragments, kind="tool_use", id="toolu_1"):
    deltas = ({"type": "input_json_delta", "partial_json": part} for part in fragments)
    return [{"type": kind, "id": id, "name": name, "input": {}}, *deltas]


def response(*events):
    """An OpenAI Responses stream around some output events."""
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-test"}
    body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    usage["input_tokens_details"] = {"cached_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    output = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    done = body | {"status": "completed", "output": output, "usage": usage}
    return [
        {"type": "response.created", "response": body | {"status": "in_progress", "output": []}},
        *events,
        {"type": "response.completed", "response": done},
    ]
