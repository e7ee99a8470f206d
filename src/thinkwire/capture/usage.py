"""What a model call has cost in tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

from thinkwire import events as ev


def reported(message: BaseMessage, llm_output: Mapping[str, Any] | None) -> ev.Usage | None:
    if "total_tokens" in (usage := getattr(message, "usage_metadata", None) or {}):
        inputs = usage.get("input_token_details", {})
        outputs = usage.get("output_token_details", {})
        # Anthropic's client counts writes by their lifetime, and then none under the usual name.
        by_lifetime = sum(count or 0 for name, count in inputs.items() if "ephemeral" in name)
        return ev.Usage(
            usage["input_tokens"],
            usage["output_tokens"],
            usage["total_tokens"],
            cache_read_tokens=_count(inputs, "cache_read"),
            cache_write_tokens=_count(inputs, "cache_creation") or by_lifetime,
            reasoning_tokens=_count(outputs, "reasoning"),
        )
    if isinstance(usage := (llm_output or {}).get("token_usage"), dict) and usage:
        given = usage.get("prompt_tokens") or 0
        made = usage.get("completion_tokens") or 0
        return ev.Usage(given, made, usage.get("total_tokens") or given + made)
    return None


def _count(details: Mapping[str, int | None], kind: str) -> int:
    """OpenAI's client puts a service tier before the name, as in `flex_cache_read`."""
    return sum(count or 0 for name, count in details.items() if name.endswith(kind))


def is_from_cache(message: BaseMessage) -> bool:
    """LangChain's own cache, which marks a reply with a cost of nothing."""
    return (getattr(message, "usage_metadata", None) or {}).get("total_cost") == 0


def estimate(prompt: Sequence[Any], reply: BaseMessage | str, chunks: int = 0) -> ev.Usage:
    """A chunk holds a token at least, and of hidden text nothing else is kept."""
    given = count_tokens_approximately(prompt)
    made = max(
        count_tokens_approximately([reply], extra_tokens_per_message=0) if reply else 0, chunks
    )
    return ev.Usage(given, made, given + made, estimated=True)
