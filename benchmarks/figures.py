"""Samples into figures with their spread."""

import random
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from statistics import median

type Samples = Mapping[str, Sequence[float]]
"""By contender. Samples at the same index were taken one after the other, in one round."""
type Row = tuple[str, str, str]
Action = Callable[[], Awaitable[object]]

cpu_samples: dict[str, Samples] = {}
"""Microseconds per token, by workload, for the plot."""


def growth_row(name: str, small: float, large: float, unit: str = "ms") -> Row:
    return name, f"{small:.2f} and {large:.2f} {unit}", f"{large / small:.1f}"


async def timed(action: Action, repeats: int = 7) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        await action()
        times.append((time.perf_counter() - start) * 1000)
    return median(times)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, then the quartiles."""
    low, high = percentile(values, 0.25), percentile(values, 0.75)
    return f"{median(values):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def overheads(samples: Samples, name: str) -> list[float]:
    return [cost - floor for cost, floor in zip(samples[name], samples["floor"], strict=True)]


def estimate(samples: Samples, figure: Callable[[Samples], float]) -> str:
    """A figure, then its 90% interval from resampling the rounds."""
    rounds, chance = range(len(next(iter(samples.values())))), random.Random(0)
    draws = []
    for _ in range(2000):
        picked = chance.choices(rounds, k=len(rounds))
        draws.append(figure({name: [s[i] for i in picked] for name, s in samples.items()}))
    low, high = percentile(draws, 0.05), percentile(draws, 0.95)
    return f"**{figure(samples):.2f}** ({low:.2f} to {high:.2f})"


def ratio(samples: Samples, above: str, below: str) -> str:
    return estimate(samples, lambda s: median(s[above]) / median(s[below]))


def overhead_ratio(samples: Samples, above: str, below: str) -> str:
    def figure(drawn: Samples) -> float:
        ours = median(overheads(drawn, below))
        return median(overheads(drawn, above)) / ours if ours > 0 else float("inf")

    return estimate(samples, figure)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
