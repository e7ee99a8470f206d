"""For users' tests and ours."""

from thinkwire.testing.model import Reply, ScriptedChatModel, call
from thinkwire.testing.rules import check_rules

# Lazy, and not in `__all__`, since nothing else here needs pytest and Hypothesis.
lazy from thinkwire.testing.stores import StoreContract as StoreContract

__all__ = ["Reply", "ScriptedChatModel", "call", "check_rules"]
