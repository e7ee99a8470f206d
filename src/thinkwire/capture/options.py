"""What a model call asks its provider for."""

import re
from collections.abc import Mapping
from typing import Any

from thinkwire.capture.spans import Start

type Options = Mapping[str, Any]

_SCHEMA_KEYS = ("input_schema", "function_declarations", "toolSpec", "parameters", "args_schema")
_PRINTED_FORMAT = re.compile(r"[( ]format=('json'|\{)")


def options_of(start: Start) -> Options:
    """The model's own settings, overridden by the call's."""
    model = start.extra.get("serialized") or {}
    options = dict(model.get("kwargs") or {})
    # Ollama's settings reach a callback only as its `repr`.
    if _PRINTED_FORMAT.search(model.get("repr") or ""):
        options["format"] = "json"
    for given in (start.extra.get("invocation_params"), start.extra.get("options")):
        options |= {key: value for key, value in (given or {}).items() if value is not None}
    return options


def wants_json(options: Options) -> bool:
    """Whether the call asks the provider itself for structured output."""
    formats = (
        options.get("response_format"),  # OpenAI's chat completions
        _inside(options, "text", "format"),  # OpenAI's responses
        _inside(options, "output_config", "format"),  # Anthropic
        _inside(options, "output_config", "textFormat"),  # Bedrock
        options.get("format"),  # Ollama
        options.get("response_mime_type"),  # Gemini
        _inside(options, "generation_config", "response_mime_type"),
    )
    return any(wanted and wanted not in ({"type": "text"}, "text/plain") for wanted in formats)


def streams_alike(options: Options) -> bool:
    """Whether the caller gets the same result if the call is streamed.

    LangChain merges several choices into one, and drops audio and a refusal's words. OpenAI
    refuses in that way only when it is asked for structured output.
    """
    choices = options.get("n") or options.get("candidate_count") or 1
    return choices == 1 and not options.get("audio") and not options.get("response_format")


def has_provider_tools(options: Options) -> bool:
    """Whether the provider itself may act during the call, as with code execution or MCP."""
    return bool(options.get("mcp_servers")) or not all(map(_is_ours, options.get("tools") or ()))


def _is_ours(tool: Any) -> bool:
    """Whether the model can only ask for it."""
    fields = tool if isinstance(tool, Mapping) else getattr(tool, "__dict__", {})
    return fields.get("type") in ("function", "custom") or any(map(fields.get, _SCHEMA_KEYS))


def _inside(options: Options, outer: str, inner: str) -> Any:
    found = options.get(outer)
    return found.get(inner) if isinstance(found, Mapping) else None
