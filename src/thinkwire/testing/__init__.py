"""For users' tests and ours. The store contract suite is in `thinkwire.testing.stores`."""

from thinkwire.testing.model import Reply, ScriptedChatModel, call
from thinkwire.testing.rules import check_rules

__all__ = ["Reply", "ScriptedChatModel", "call", "check_rules"]
