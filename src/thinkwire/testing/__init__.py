"""For users' tests and ours."""

from typing import Any

from thinkwire.testing.model import Reply, ScriptedChatModel, call
from thinkwire.testing.rules import check_rules

__all__ = ["Reply", "ScriptedChatModel", "call", "check_rules"]


def __getattr__(name: str) -> Any:
    if name != "StoreContract":
        raise AttributeError(name)
    from thinkwire.testing.stores import StoreContract  # Only it needs pytest and Hypothesis.

    return StoreContract
