"""Looking inside the wrappers that an agent may come in: `with_config`, `with_fallbacks`, `|`."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.runnables import Runnable, RunnableSequence, RunnableWithFallbacks
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

type Saver = BaseCheckpointSaver[Any]


def entry_of(runnable: object) -> Any:
    """The part that gets the input."""
    return next(_parts(runnable))


def checkpointed_graph(runnable: object) -> Any:
    return next(filter(_own_checkpointer, _parts(runnable)), None)


def checkpointer_of(runnable: object) -> Saver | None:
    return _own_checkpointer(checkpointed_graph(runnable))


def refuse_if_remote(runnable: object) -> None:
    if any(base.__name__ == "RemoteGraph" for base in type(entry_of(runnable)).__mro__):
        raise TypeError(
            "A RemoteGraph reports no steps or text to this process, so its turns would be blank. "
            "Give thinkwire the compiled graph, in the server that runs it."
        )


def needs_async_twin(saver: Saver | None) -> bool:
    return type(saver).__name__ in ("SqliteSaver", "PostgresSaver")


def has_lasting_checkpointer(part: object) -> bool:
    """Whether it is a graph whose threads outlive this process."""
    saver = _own_checkpointer(part)
    return saver is not None and not isinstance(saver, InMemorySaver)


def with_graphs(runnable: Any, changes_for: Callable[[Any], dict[str, Any]]) -> Any:
    """A copy in which each graph has some attributes changed. The original is untouched."""
    return _with_parts(runnable, lambda part: _changed(part, changes_for(part)))


def with_step_before(graph: Any, step: Runnable[Any, Any], runnable: Any) -> Any:
    """A copy in which the graph's input first goes through a step."""
    return _with_parts(runnable, lambda part: step | part if part is graph else part)


def _with_parts(runnable: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(runnable, RunnableSequence):
        first, *middle, last = (_with_parts(step, replace) for step in runnable.steps)
        return _changed(runnable, {"first": first, "middle": middle, "last": last})
    if isinstance(runnable, RunnableWithFallbacks):
        first, *others = (_with_parts(option, replace) for option in runnable.runnables)
        return _changed(runnable, {"runnable": first, "fallbacks": others})
    if getattr(runnable, "bound", None) is not None:
        return _changed(runnable, {"bound": _with_parts(runnable.bound, replace)})
    return replace(runnable)


def _changed(runnable: Any, changes: dict[str, Any]) -> Any:
    if not changes:
        return runnable
    changed = copy.copy(runnable)  # A graph's own `copy` would validate it again.
    vars(changed).update(changes)
    return changed


def _parts(runnable: Any) -> Iterator[Any]:
    """What a runnable calls, in order."""
    if isinstance(runnable, RunnableSequence):
        for step in runnable.steps:
            yield from _parts(step)
    elif isinstance(runnable, RunnableWithFallbacks):
        yield from _parts(runnable.runnable)
    elif getattr(runnable, "bound", None) is not None:
        yield from _parts(runnable.bound)
    else:
        yield runnable


def _own_checkpointer(part: object) -> Saver | None:
    saver = getattr(part, "checkpointer", None)
    return saver if isinstance(saver, BaseCheckpointSaver) else None
