"""For users' tests and ours."""

from thinkwire.testing.model import Reply, ScriptedChatModel, call
from thinkwire.testing.rules import check_rules

# Only it needs pytest and Hypothesis, so `import *` leaves it out too.
lazy from thinkwire.testing.stores import StoreContract as StoreContract

__all__ = ["Reply", "ScriptedChatModel", "call", "check_rules"]
