"""Stand-ins for a model. They follow a fixed plan, and write only from what the tools return."""

import re

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from thinkwire.testing.model import Reply, ScriptedChatModel, call

_SECONDS_PER_WORD = 0.025
_VERSION = re.compile(r"\b(\d+)[.,](\d+)\b")
_ARTICLE = re.compile(r"^# (.+)\n+(.+)\n+((?:- .+\n?)+)", re.MULTILINE)


def _this_turn(messages: list[BaseMessage]) -> list[BaseMessage]:
    start = max(index for index, m in enumerate(messages) if isinstance(m, HumanMessage))
    return messages[start:]


def _result(turn: list[BaseMessage], tool: str) -> str | None:
    return next((m.text for m in turn if isinstance(m, ToolMessage) and m.name == tool), None)


def _version_in(text: str) -> str | None:
    found = _VERSION.search(text)
    return f"{found[1]}.{found[2]}" if found else None


def _research(messages: list[BaseMessage]) -> Reply:
    turn = _this_turn(messages)
    found = _result(turn, "search_docs")
    if found is None:
        words = re.findall(r"\s*\S+", "I should check the docs and the versions.")
        query = " ".join(turn[0].text.split())[-200:] or "installing"
        return [*words, call("search_docs", query=query), call("list_versions")]
    title = _ARTICLE.findall(found)[0][0]
    return f"The closest article is “{title}”. Its fix depends on the version."


def _converse(messages: list[BaseMessage]) -> Reply:
    turn = _this_turn(messages)
    versions = re.findall(r"\d+\.\d+", _result(turn, "list_versions") or "")
    answer = _result(turn, "ask_user")
    version = _version_in(turn[0].text if answer is None else answer)
    if answer is None and version not in versions:
        return call("ask_user", question="Which version are you running?", choices=versions)
    _, cause, lines = _ARTICLE.findall(_result(turn, "search_docs") or "")[0]
    fixes = dict(line.removeprefix("- ").split(": ", 1) for line in lines.splitlines())
    if version in fixes:
        advice = f"On **{version}**: {fixes[version]}"
    else:
        rows = "\n".join(f"| {number} | {fix} |" for number, fix in fixes.items())
        opening = f"I have no notes on {version}" if version else "I don't know your version"
        advice = f"{opening}, so here is each fix.\n\n| Version | What to do |\n|---|---|\n{rows}"
    if not isinstance(turn[0].content, str):
        advice += "\n\nYour picture has reached me, but a scripted model can't look at it."
    return f"{cause}\n\n{advice}"


def scripted_models() -> tuple[ScriptedChatModel, ScriptedChatModel]:
    research, converse = (
        ScriptedChatModel(script, delay=_SECONDS_PER_WORD, keep_prompts=False)
        for script in (_research, _converse)
    )
    return research, converse
