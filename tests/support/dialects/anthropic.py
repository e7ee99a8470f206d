from tests.support import providers
from tests.support.dialects.parts import QUOTE, TITLE, URL, sse, whole

JSON = {"output_config": {"format": {"type": "json_schema", "schema": {"type": "object"}}}}
FINISHES = {
    "stop": "end_turn",
    "length": "max_tokens",
    "window": "model_context_window_exceeded",
    "refusal": "refusal",
}
CITATION = {"type": "web_search_result_location", "url": URL, "title": TITLE, "cited_text": QUOTE}
CITATION["encrypted_index"] = "MARK"

model = providers.anthropic


def blocks(part):
    """Each whole, and as it streams."""
    if part.kind == "search":
        use = providers.use_block("web_search", '{"query": "q"}', kind="server_tool_use", id="s1")
        result = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
        return [(use[0] | {"input": {"query": "q"}}, use), (result, [result])]
    if part.kind == "call":
        use = providers.use_block(part.text, "")
        return [(use[0], use)]
    if part.kind == "thought":
        block = {"type": "thinking", "thinking": "", "signature": "MARK"}
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in part.pieces]
        return [(block | {"thinking": part.text}, [block, *deltas])]
    block, streamed = {"type": "text", "text": part.text}, providers.text_block(*part.pieces)
    if part.kind == "cited":
        block["citations"] = [CITATION]
        streamed.insert(1, {"type": "citations_delta", "citation": CITATION})
    return [(block, streamed)]


def respond(parts, finish, path, request):
    if finish == "too long":
        error = {"type": "invalid_request_error", "message": "prompt is too long: MARK"}
        return whole({"type": "error", "error": error}, 400)
    pairs = [pair for part in parts for pair in blocks(part)]
    events = providers.message(*(streamed for _, streamed in pairs), stop=FINISHES[finish])
    if request.get("stream"):
        return sse(events)
    content = [block for block, _ in pairs]
    return whole(events[0]["message"] | {"content": content, "stop_reason": FINISHES[finish]})
