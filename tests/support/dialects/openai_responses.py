from functools import partial

from tests.support import providers
from tests.support.dialects.openai import TOO_LONG
from tests.support.dialects.parts import PNG_BASE64, TITLE, URL, sse, whole

JSON = {"model_kwargs": {"text": {"format": {"type": "json_object"}}}}
FINISHES = {"length": "max_output_tokens", "filter": "content_filter"}
CITATION = {"type": "url_citation", "url": URL, "title": TITLE, "start_index": 0, "end_index": 1}

model = partial(providers.openai, use_responses_api=True)


def item_and_deltas(part, index):
    item = {"id": f"item_{index}", "status": "completed"}
    where = {"item_id": item["id"], "content_index": 0}
    if part.kind == "search":
        return item | {"type": "web_search_call", "action": {"type": "search", "query": "q"}}, []
    if part.kind == "image":
        made = {"type": "image_generation_call", "result": PNG_BASE64, "output_format": "png"}
        return item | made, []
    if part.kind == "thought":
        summary = [{"type": "summary_text", "text": text} for text in part.text.split("|")]
        kind = {"type": "response.reasoning_summary_text.delta", **where}
        deltas = [kind | {"summary_index": n, "delta": s["text"]} for n, s in enumerate(summary)]
        return item | {"type": "reasoning", "summary": summary}, deltas
    item |= {"type": "message", "role": "assistant"}
    if part.kind == "refusal":
        content = {"type": "refusal", "refusal": part.text}
        return item | {"content": [content]}, [content | where | {"type": "response.refusal.done"}]
    kind = {"type": "response.output_text.delta", "logprobs": [], **where}
    deltas = [kind | {"delta": piece} for piece in part.pieces]
    notes = [CITATION] * (part.kind == "cited")
    kind = {"type": "response.output_text.annotation.added", "annotation_index": 0, **where}
    deltas += [kind | {"annotation": note} for note in notes]
    content = {"type": "output_text", "text": part.text, "annotations": notes}
    return item | {"content": [content]}, deltas


def respond(parts, finish, path, request):
    if finish == "too long":
        return whole({"error": TOO_LONG}, 400)
    events = []
    for index, part in enumerate(parts):
        item, deltas = item_and_deltas(part, index)
        opening = item | {key: [] for key in ("content", "summary") if key in item}
        added = {"type": "response.output_item.added", "item": opening}
        done = {"type": "response.output_item.done", "item": item}
        events += [event | {"output_index": index} for event in (added, *deltas, done)]
    *events, last = providers.response(*events)
    if finish in FINISHES:
        last["type"] = "response.incomplete"
        last["response"] |= {
            "status": "incomplete",
            "incomplete_details": {"reason": FINISHES[finish]},
        }
    return sse([*events, last]) if request.get("stream") else whole(last["response"])
