"""Runs the benchmarks, and prints Markdown tables. It needs Linux, two cores, Redis, Postgres."""

import argparse
import os
import resource
from collections.abc import Awaitable, Callable
from statistics import median

import uvloop

from benchmarks import (
    aegra,
    browser,
    company,
    floods,
    forms,
    growth,
    messages,
    paced,
    peers,
    timeline,
)
from benchmarks.figures import Row, cpu_samples, spread, table
from benchmarks.harness import CORES

type Measure = Callable[[float], Awaitable[list[Row]]]

SECTIONS: dict[tuple[str, ...], list[Measure]] = {
    ("Measure", "Target", "Result"): [
        peers.burst,
        paced.quiet,
        paced.capacity,
        paced.capacity_tuned,
        paced.overload,
        paced.quiet_openai,
        paced.capacity_openai,
        paced.overload_openai,
        paced.tuning,
        paced.stores,
        aegra.aegra,
        company.last_turns,
        floods.read_flood,
        peers.fan_out,
        peers.lone_chat,
        peers.idle_memory,
        peers.reopening,
    ],
    ("Measure", "Result", "Growth"): [
        growth.in_process,
        growth.long_answers,
        growth.long_conversations,
        messages.edits_and_files,
        company.users_data,
        forms.forms,
        growth.many_channels,
        growth.odds_and_ends,
        timeline.timeline,
        browser.chat_page,
    ],
}

QUICK = ["burst", "quiet", "capacity", "overload", "fan_out", "lone_chat"]
QUICK_SCALE = 0.3
IN_CHROMIUM = (browser.chat_page, company.last_turns)


def plot(path: str) -> None:
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(
        len(cpu_samples),
        figsize=(8, 7.5),
        squeeze=False,
        height_ratios=list(map(len, cpu_samples.values())),
    )
    for panel, (title, samples) in zip(panels.flat, cpu_samples.items(), strict=True):
        labels = sorted(samples, key=lambda label: -median(samples[label]))
        colors = ["#6b6fe8" if label.startswith("thinkwire") else "#c3c6cf" for label in labels]
        panel.barh(labels, [median(samples[label]) for label in labels], color=colors)
        for row, label in enumerate(labels):
            panel.plot(samples[label], [row] * len(samples[label]), "|", color="#1b1c20", alpha=0.5)
        panel.set(title=title, xlabel="Server CPU per token, µs: the median, and each sample")
        panel.spines[["top", "right"]].set_visible(False)
    figure.tight_layout()
    figure.savefig(path, dpi=100)


def main() -> None:
    names = [measure.__name__ for measures in SECTIONS.values() for measure in measures]
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names)
    parser.add_argument("--quick", action="store_true", help="the main rows, in five minutes")
    parser.add_argument("--scale", type=float, help="multiplies the number of samples")
    parser.add_argument("--plot", metavar="FILE", help="draw the CPU samples")
    options = parser.parse_args()
    chosen = options.only or (QUICK if options.quick else names)
    scale = options.scale or (QUICK_SCALE if options.quick else 1)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for header, measures in SECTIONS.items():
        rows = []
        for measure in measures:
            if measure.__name__ in chosen:
                os.sched_setaffinity(0, CORES if measure in IN_CHROMIUM else CORES[1:])
                rows += uvloop.run(measure(scale))
        if rows:
            print(table(header, rows), end="\n\n", flush=True)
    for workload, samples in cpu_samples.items():
        costs = [(label, spread(values, 1)) for label, values in samples.items()]
        print(table((workload, "µs of CPU per token"), costs), end="\n\n")
    if options.plot:
        plot(options.plot)


main()
