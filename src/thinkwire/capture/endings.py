"""Why a model stopped, where the user needs to know."""

from langchain_core.messages import BaseMessage

WARNINGS = {
    "cut_off": "The reply was cut off, because the model reached its length limit.",
    "filtered": "The provider's content filter stopped the reply.",
    "refused": "The model declined this request.",
    "no_reply": "The assistant finished without a reply.",
}

# Integrations that don't set the standard field yet have only the provider's own.
_FIELDS = ("normalized_finish_reason", "finish_reason", "stop_reason", "done_reason", "status")
_NOT_BLOCKED = (None, 0, "BLOCKED_REASON_UNSPECIFIED")
_CODES = {
    "length": "cut_off",
    "context_exceeded": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "incomplete": "cut_off",
    "content_filter": "filtered",
    "refusal": "refused",
}


def ending_of(message: BaseMessage) -> str | None:
    """The code of the warning that a message calls for."""
    if message.additional_kwargs.get("refusal"):
        return "refused"
    metadata = message.response_metadata
    # Gemini's client calls this a filter in some versions, and nothing at all in others.
    if (metadata.get("prompt_feedback") or {}).get("block_reason") not in _NOT_BLOCKED:
        return "refused"
    for field in _FIELDS:
        code = _CODES.get(str(metadata.get(field)).lower())
        if code:
            return code
    if metadata and any(block["type"] == "refusal" for block in message.content_blocks):
        return "refused"
    return None
