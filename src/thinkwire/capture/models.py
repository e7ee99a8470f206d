"""Model calls: their text, reasoning, tool calls and usage."""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from thinkwire import events as ev
from thinkwire import metrics
from thinkwire.capture import upstream, usage
from thinkwire.capture.attempts import model_step_id
from thinkwire.capture.calls import Call
from thinkwire.capture.display import display, display_prompt
from thinkwire.capture.messages import prompt_view, text_of, tool_calls_of
from thinkwire.capture.options import (
    Options,
    has_provider_tools,
    options_of,
    streams_alike,
    wants_json,
)
from thinkwire.capture.react import ReActSplitter
from thinkwire.capture.replies import Utterance
from thinkwire.capture.server_tools import ServerTools
from thinkwire.capture.spans import Span, Start
from thinkwire.capture.speech import Speech, blocks_of, ignore, spoken_text
from thinkwire.capture.tree import OpenSpans
from thinkwire.capture.truncation import StreamedCalls
from thinkwire.errors import TruncatedToolCall

# The model calls that this task or thread began last. Two, as each channel's handler comes by.
_latest: ContextVar[tuple[int, int]] = ContextVar("thinkwire_latest_models", default=(0, 0))


def latest_model_call(open_spans: OpenSpans) -> ModelSpan | None:
    span = open_spans.by_run_id.get(_latest.get()[1])
    return span if isinstance(span, ModelSpan) else None


class ModelSpan(Span):
    error_code = "model_error"
    is_resumable = False

    _source: str | None = None
    """Which of the two token callbacks this call uses, since some providers fire both."""
    _opened_at = 0.0
    _first_token_ms: int | None = None
    _callbacks = _chunks = 0
    _streams_alike = True
    _wrapper: ModelSpan | None = None
    _inner_calls = 0
    _inner_usage: ev.Usage | None = None
    _react: ReActSplitter | None = None
    _server_tools: ServerTools | None = None
    _streamed_calls: StreamedCalls | None = None
    _prompt: Any = None
    _shows_text = _shows_args = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._speech = Speech(ignore, ignore)
        self._streamed: list[str] = []
        """The text that the user has been sent."""

    def open(self, start: Start) -> None:
        tree = self.tree
        visibility = self.tree.visibility
        self._opened_at = time.monotonic()
        self._wrapper = wrapper = self._enclosing_model(start)
        if wrapper:
            wrapper._inner_calls += 1
        # A wrapper and the first model that it calls are one request to a provider.
        if not wrapper or wrapper._inner_calls > 1:
            tree.check("max_llm_calls")
            tree.check("max_total_tokens")
            tree.host.raise_if_halted()
            tree.budget.spend("max_llm_calls")
        options = options_of(start)
        if tree.observer and has_provider_tools(options):
            tree.observer.on_effect(self)
        (wrapper or self)._streams_alike = streams_alike(options)
        if wrapper:
            return
        if (previous := _latest.get()[1]) != self.key:
            _latest.set((previous, self.key))
        structured = not visibility.debug and upstream.is_structured_call(options)
        self._shows_args = not self.quiet and not structured
        self._shows_text = visibility.debug or (self._shows_args and not wants_json(options))
        self._shows_text &= self.speaks and (visibility.results or self.tool is None)
        model = start.metadata.get("ls_model_name") or start.name
        messages = display_prompt(start.input) if visibility.debug else None
        step_id = model_step_id(upstream.task_id_in(self.namespace or ""))
        self._prompt = start.input
        self.show(ev.LlmStart, step_id, model=str(model), messages=messages)
        if self._shows_text:
            self._speech = self._open_speech(step_id, is_react=self._speaks_react(start, options))

    @property
    def wants_to_stream(self) -> bool:
        """True only until its first chunk, which is when LangChain decides."""
        return self._streams_alike and self._source is None and self.status is None

    def _open_speech(self, step_id: str, *, is_react: bool) -> Speech:
        outlet = self.tree.outlet
        send_text = outlet.text_writer(ev.Token, step_id)
        keep_text = self._streamed.append

        def write_text(text: str) -> None:
            keep_text(text)
            send_text(text)

        write_reasoning: Callable[[str], None] = ignore
        if self.tree.visibility.reasoning:
            write_reasoning = outlet.text_writer(ev.Reasoning, step_id)
        if not is_react:
            return Speech(write_text, write_reasoning)
        self._react = ReActSplitter(write_reasoning, write_text)
        return Speech(self._react.write, write_reasoning)

    def _enclosing_model(self, start: Start) -> ModelSpan | None:
        """LangChain reports a model inside a model as its sibling.

        The caller of a model can't go on before that model's first chunk. So until then, a call
        that starts in the same context can only come from inside it, or belong to its batch.
        """
        earlier, last = _latest.get()
        outer = self.tree.open_spans.by_run_id.get(earlier if last == self.key else last)
        if not isinstance(outer, ModelSpan) or outer.tree is not self.tree:
            return None
        if outer._source or outer.status or (start.extra.get("batch_size") or 1) > 1:
            return None
        return outer

    def _speaks_react(self, start: Start, options: Options) -> bool:
        stop = str(options.get("stop") or "")
        if "Observation" in stop or "</tool_input>" in stop:
            return True
        span = self.parent
        while span and span is not self.tool and span.name != "AgentExecutor":
            span = span.parent
        in_executor = span is not None and span is not self.tool
        return in_executor and any("Action Input:" in prompt_view(m)["text"] for m in start.input)

    def on_token(self, token: Any, chunk: Any) -> None:
        """The per-token path."""
        if self._source != "tokens":
            if self._source:
                return
            self._first_chunk("tokens")
        if self.copies > 1 and self._is_copy():
            return
        self._chunks += 1
        message = getattr(chunk, "message", None)
        if message is None:
            self._text(text_of(token))
            return
        if self._wrapper or self.tree.is_passed_on(message, self):
            return
        if type(token) is str and token and not message.additional_kwargs:
            self._speech.add_text(token)
        elif message.content or message.additional_kwargs:
            self._read_blocks(message, text=True, reasoning=True)
        if calls := getattr(message, "tool_call_chunks", None):
            self._streamed_calls = self._streamed_calls or StreamedCalls()
            self._streamed_calls.add(calls)

    def on_stream_event(self, event: Mapping[str, Any]) -> None:
        if event.get("event") == "content-block-start" and self._source == "events":
            self._speech.begin_block(event["content"])
        if event.get("event") != "content-block-delta" or self._source == "tokens":
            return
        if self._source is None:
            self._first_chunk("events")
        if self.copies > 1 and self._is_copy():
            return
        self._chunks += 1
        delta = event["delta"]
        if delta["type"] == "text-delta":
            self._text(delta["text"])
        elif delta["type"] == "reasoning-delta" and delta["reasoning"]:
            self._speech.add_reasoning(delta["reasoning"], event.get("index"))

    def _first_chunk(self, source: str) -> None:
        self._source = source
        seconds = time.monotonic() - self._opened_at
        self._first_token_ms = round(seconds * 1000)
        if not self._wrapper:
            metrics.time_to_first_token.record(seconds)

    def _is_copy(self) -> bool:
        self._callbacks += 1
        return self._callbacks % self.copies != 1

    def _text(self, text: str) -> None:
        if text:
            self._speech.add_text(text)

    def _read_blocks(self, message: BaseMessage, *, text: bool, reasoning: bool) -> None:
        blocks = blocks_of(message)
        self._speech.add_blocks(blocks, text=text, reasoning=reasoning)
        for block in blocks:
            if block["type"].startswith("server_tool_"):
                self._server_tools = self._server_tools or ServerTools(self)
                self._server_tools.read(block)

    def before_success(self, output: LLMResult) -> None:
        if not self._wrapper:
            # A cached reply, or a model that can't stream, has sent no tokens.
            speech = self._speech
            self._read_blocks(
                _message_in(output), text=not speech.has_text, reasoning=not speech.has_reasoning
            )

    def succeed(self, output: LLMResult) -> None:
        tree = self.tree
        message = _message_in(output)
        is_free = usage.is_from_cache(message)
        spent = None if is_free else usage.reported(message, output.llm_output) or self._inner_usage
        if self._wrapper:
            self._wrapper._inner_usage = spent and spent.plus(self._wrapper._inner_usage)
            self.close("ok")
            return
        self._speech.close()
        if self._react:
            self._react.close()
        calls = self._streamed_calls or StreamedCalls.of_whole(message)
        cut_off = calls.invalidate_cut_off(message)
        self._note_output(message)
        if spent is None and not is_free:
            spent = usage.estimate(self._prompt or (), message)
        self.close("ok", tool_calls=self._register_calls(message) or None, usage=spent)
        if cut_off:
            tree.host.halt(TruncatedToolCall("The model ran out of room in a tool call."))
        if tree.guardrails.max_total_tokens is not None:
            tree.budget.spend("max_total_tokens", spent.total_tokens if spent else 0)
            tree.check("max_total_tokens", 0)

    def _note_output(self, message: AIMessage) -> None:
        tree = self.tree
        text = spoken_text(message)
        utterance = Utterance(message, text, is_hidden=not self._shows_text, by_model=True)
        utterance.streamed = "".join(self._streamed)
        if self._shows_text and (utterance.streamed or self._speech.has_reasoning):
            utterance.step_id = self.step_id
        tree.replies.note_model_output(utterance, in_tool=self.tool is not None)
        tree.calls.note_model_text(text, shown=self._shows_text, withheld=not self._shows_args)
        self.note_model_output(utterance)
        if self.quiet or not self.speaks:
            self.note_hidden_output()
        if self.parent is None:
            tree.replies.set_result(message if self._shows_args else None)

    def _register_calls(self, message: BaseMessage) -> list[ev.ToolCall]:
        shown = []
        for call in tool_calls_of(vars(message)):
            self.tree.calls.add(Call(call.name, call.id, call.args, self._shows_args, self.node))
            if not self.tree.visibility.view(call.name).hide:
                args = display(call.args) if self._shows_args else None
                shown.append(ev.ToolCall(call.name, call.id, args))
        return shown

    def close(self, status: ev.StepStatus, **fields: Any) -> None:
        # A request that fails before its first chunk costs nothing. One that is stopped may.
        has_cost = status == "cancelled" or (status != "ok" and self._chunks)
        if has_cost and self._prompt is not None:
            fields["usage"] = usage.estimate(self._prompt, "".join(self._streamed), self._chunks)
        if self.status is None and fields.get("usage"):
            self.tree.add_usage(fields["usage"])
        self._prompt = None
        if self._server_tools:
            self._server_tools.close(status)
        self._speech = Speech(ignore, ignore)
        self._streamed = []
        self._react = self._server_tools = self._streamed_calls = None
        super().close(status, **fields)

    def end_event(self, **fields: Any) -> ev.StepEnd:
        return ev.LlmEnd(first_token_ms=self._first_token_ms, **fields)


def _message_in(output: LLMResult) -> AIMessage:
    generation = output.generations[0][0]
    return getattr(generation, "message", None) or AIMessage(generation.text)
