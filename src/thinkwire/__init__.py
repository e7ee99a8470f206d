"""Show chat users what a LangChain or LangGraph agent is doing, live, and let it ask back."""

from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import StreamHandler
from thinkwire.capture.visibility import ToolView
from thinkwire.errors import (
    ChannelBusy,
    ChannelDamaged,
    GuardrailExceeded,
    InvalidAnswer,
    LoopDetected,
    NoAnswer,
    QuestionClosed,
    RunCancelled,
    StoreUnavailable,
    TooManyTurns,
    TruncatedToolCall,
    UnknownChannel,
    UnknownQuestion,
    UnknownRun,
)
from thinkwire.hub import Hub
from thinkwire.runs.asking import aask, ask, ask_user, attach, emit, make_ask_user, progress
from thinkwire.runs.handles import Run
from thinkwire.stores import Store
from thinkwire.web.access import allow_all, browser_session
from thinkwire.web.app import create_app

__all__ = [
    "ChannelBusy",
    "ChannelDamaged",
    "GuardrailExceeded",
    "Guardrails",
    "Hub",
    "InvalidAnswer",
    "LoopDetected",
    "NoAnswer",
    "QuestionClosed",
    "Run",
    "RunCancelled",
    "Store",
    "StoreUnavailable",
    "StreamHandler",
    "TooManyTurns",
    "ToolView",
    "TruncatedToolCall",
    "UnknownChannel",
    "UnknownQuestion",
    "UnknownRun",
    "aask",
    "allow_all",
    "ask",
    "ask_user",
    "attach",
    "browser_session",
    "create_app",
    "emit",
    "make_ask_user",
    "progress",
]
