"""Prints the metrics in mid-turn and afterwards. A process can set up an SDK only once."""

import asyncio
import json
import sys

from opentelemetry.metrics import set_meter_provider
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from tests.support.agents import agent
from tests.support.servers import listening, send, serving
from thinkwire import Hub, create_app

reader = InMemoryMetricReader()
set_meter_provider(MeterProvider([reader]))


def points():
    [resource] = reader.get_metrics_data().resource_metrics
    [scope] = resource.scope_metrics
    return {
        " ".join([metric.name, *point.attributes.values()]).strip(): (
            point.value if hasattr(point, "value") else point.max
        )
        for metric in scope.metrics
        for point in metric.data.data_points
    }


async def main():
    graph = agent([OSError(), [0.2, "Partial", 60]])
    async with Hub(sys.argv[1]) as hub:
        async with serving(create_app(hub, graph, user=lambda _: "ann")) as client:
            async with listening(client) as stream:
                await send(client)
                await stream.until("run_end")
                await send(client)
                await stream.until("token")
                during = points()
                await hub.cancel("c", user="ann")
                await stream.until("run_end")
    print(json.dumps([during, points()]))


asyncio.run(main())
