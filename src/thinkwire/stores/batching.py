"""What the SQL stores share: a batch is one statement, which fails whole."""

from collections.abc import Callable, Sequence

from thinkwire.stores.contract import Failure


def isolating_failures[Item, Result](
    run: Callable[[Sequence[Item]], Sequence[Result]],
    batch: Sequence[Item],
    as_failure: Callable[[Exception], Failure | None],
) -> list[Result | Failure]:
    """If the batch fails, try its items one by one. `as_failure` gives `None` for an outage."""
    try:
        return list(run(batch))
    except Exception as error:
        failure = as_failure(error)
        if failure is None:
            raise
        if len(batch) == 1:
            return [failure]
    return [*isolating_failures(run, [item], as_failure) for item in batch]
