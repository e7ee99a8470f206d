from tests.support import providers
from tests.support.dialects.parts import sse, whole

JSON = {"model_kwargs": {"response_format": {"type": "json_object"}}}
FINISHES = {"stop": "stop", "length": "length", "filter": "content_filter", "refusal": "stop"}
TOO_LONG = {
    "message": "Your input exceeds MARK.",
    "code": "context_length_exceeded",
}

model = providers.openai


def respond(parts, finish, path, request):
    if finish == "too long":
        return whole({"error": TOO_LONG}, 400)
    fields = {"text": "content", "refusal": "refusal"}
    if request.get("stream"):
        deltas = [
            delta
            for part in parts
            for delta in (
                providers.call_deltas(part.text)
                if part.kind == "call"
                else [{fields[part.kind]: piece} for piece in part.pieces]
            )
        ]
        return sse(providers.completion(*deltas, finish=FINISHES[finish]))
    message = {"role": "assistant", "content": None}
    for part in parts:
        if part.kind == "call":
            message["tool_calls"] = providers.call_deltas(part.text)[0]["tool_calls"]
        else:
            message[fields[part.kind]] = part.text
    choices = [
        {"index": n, "message": message, "finish_reason": FINISHES[finish]}
        for n in range(request.get("n", 1))
    ]
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "gpt-test"}
    return whole(body | {"choices": choices})
