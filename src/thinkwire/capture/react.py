"""Splitting a text-format agent's output into thoughts, actions and the final answer."""

import re
from collections.abc import Callable

from thinkwire.capture.messages import parsed

_MARKERS = {
    "Thought:": "thought",
    "Action:": "action",
    "Action Input:": "action",
    "```": "action",
    "<tool>": "action",
    "Final Answer:": "answer",
    "AI:": "answer",
    "<final_answer>": "answer",
}
# "AI:" is also ordinary prose, unless it starts a line.
_ANY_MARKER = re.compile("|".join("(?<=\n)" * (m == "AI:") + re.escape(m) for m in _MARKERS))
_ANSWER_END = "</final_answer>"
_LONGEST = len(_ANSWER_END)


class ReActSplitter:
    """Holds back only what might still become a marker, or is trailing white space."""

    def __init__(self, thought: Callable[[str], None], answer: Callable[[str], None]) -> None:
        self._thought = thought
        self._answer = answer
        self._part = "thought"
        self._held = "\n"
        self._fresh = True
        self._action: list[str] = []

    def write(self, text: str) -> None:
        text = self._held + text
        while self._part == "thought" and (marker := _ANY_MARKER.search(text)):
            self._emit(text[: marker.start()].rstrip())
            text = text[marker.end() :]
            self._part = _MARKERS[marker[0]]
            self._fresh = True
        if self._part == "thought" and self._fresh and text.lstrip().startswith("{"):
            self._part = "action"
        if self._part == "action":
            self._action.append(text)
            self._held = ""
            return
        markers = [_ANSWER_END] if self._part == "answer" else _MARKERS
        starts = range(max(len(text) - _LONGEST, 0), len(text) + 1)
        cut = next(i for i in starts if any(marker.startswith(text[i:]) for marker in markers))
        safe = text[:cut].rstrip()
        self._held = text[len(safe) :]
        self._emit(safe)

    def close(self) -> None:
        self._emit(self._held.removesuffix(_ANSWER_END).rstrip())
        # JSON agents give their answer as one more action.
        action = "".join(self._action)
        blob = parsed(action[action.find("{") : action.rfind("}") + 1])
        final = isinstance(blob, dict) and blob.get("action") == "Final Answer"
        if final and isinstance(answer := blob.get("action_input"), str):
            self._answer(answer)
        elif "Action Input:" not in action and "Final Answer:" in action:
            # What looked like an action was code in a thought.
            self._answer(action.rpartition("Final Answer:")[2].strip())

    def _emit(self, text: str) -> None:
        if text := text.lstrip() if self._fresh else text:
            self._fresh = False
            (self._answer if self._part == "answer" else self._thought)(text)
