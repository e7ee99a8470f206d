"""OpenTelemetry's instruments. They do nothing until the app sets up an SDK.

No attribute may hold a user, a channel, or anything else that has many values.
"""

from opentelemetry.metrics import get_meter

_meter = get_meter("thinkwire")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

live_turns = _meter.create_up_down_counter(
    "thinkwire.turns.live", "{turn}", "Turns that run or are queued on this worker."
)
open_streams = _meter.create_up_down_counter(
    "thinkwire.streams.open", "{stream}", "Event streams that this worker serves."
)
ended_runs = _meter.create_counter("thinkwire.runs.ended", "{run}", "Runs, by how they ended.")
time_to_first_token = _meter.create_histogram(
    "thinkwire.model.time_to_first_token",
    "s",
    "From the start of a model call to its first chunk.",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
store_duration = _meter.create_histogram(
    "thinkwire.store.duration",
    "s",
    "One batch of reads or writes.",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
