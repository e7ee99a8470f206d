import json
import struct
from zlib import crc32

from langchain_aws import ChatBedrockConverse

from tests.support.dialects.parts import QUOTE, TITLE, whole

_SCHEMA = {"jsonSchema": {"schema": "{}"}}
JSON = {"output_config": {"textFormat": {"type": "json_schema", "structure": _SCHEMA}}}
FINISHES = {
    "stop": "end_turn",
    "length": "max_tokens",
    "window": "model_context_window_exceeded",
    "filter": "guardrail_intervened",
}
CITATION = {
    "title": TITLE,
    "sourceContent": [{"text": QUOTE}],
    "location": {"documentPage": {"documentIndex": 0, "start": 4, "end": 5}},
}
COSTS = {
    "usage": {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10},
    "metrics": {"latencyMs": 1},
}


def model(server, **options):
    return ChatBedrockConverse(
        model="anthropic.claude-sonnet-4-5-20250929-v1:0",
        region_name="us-east-1",
        aws_access_key_id="MARK-id",
        aws_secret_access_key="MARK-key",
        endpoint_url=server.url,
        **options,
    )


def frame(kind, payload):
    """One message of AWS's binary event stream."""
    headers = b""
    for name, value in {":event-type": kind, ":message-type": "event"}.items():
        headers += bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value))
        headers += value.encode()
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(data) + 16, len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + data
    return message + struct.pack(">I", crc32(message))


def block_and_deltas(part):
    if part.kind == "call":
        return {"toolUse": {"toolUseId": "t1", "name": part.text, "input": {}}}, []
    if part.kind == "thought":
        block = {"reasoningContent": {"reasoningText": {"text": part.text, "signature": "MARK"}}}
        return block, [{"reasoningContent": {"text": piece}} for piece in part.pieces]
    deltas = [{"text": piece} for piece in part.pieces]
    if part.kind == "cited":
        block = {"citationsContent": {"content": [{"text": part.text}], "citations": [CITATION]}}
        return block, [{"citation": CITATION}, *deltas]
    return {"text": part.text}, deltas


def respond(parts, finish, path, request):
    if finish == "too long":
        error = {"message": "MARK: Input is too long for requested model."}
        return whole(error, 400, **{"x-amzn-ErrorType": "ValidationException"})
    pairs = list(map(block_and_deltas, parts))
    stop = {"stopReason": FINISHES[finish]}
    if not path.endswith("converse-stream"):
        message = {"role": "assistant", "content": [block for block, _ in pairs]}
        return whole({"output": {"message": message}} | stop | COSTS)
    frames = [frame("messageStart", {"role": "assistant"})]
    for index, (block, deltas) in enumerate(pairs):
        place = {"contentBlockIndex": index}
        if "toolUse" in block:
            frames.append(frame("contentBlockStart", place | {"start": block}))
        frames += [frame("contentBlockDelta", place | {"delta": delta}) for delta in deltas]
        frames.append(frame("contentBlockStop", place))
    frames += [frame("messageStop", stop), frame("metadata", COSTS)]
    return 200, {"Content-Type": "application/vnd.amazon.eventstream"}, b"".join(frames)
