"""Prometheus metrics of one registry, for the calls of every front end."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from toolcrib.api.host import Host, Runtime
from toolcrib.base.calls import Status
from toolcrib.base.errors import StoreError
from toolcrib.base.scope import Observed

_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)
_UNLISTED = "(other)"
"""A caller can make up any number of names, and each would be a new series."""


class Metrics(Collector):
    """Counts in plain lists, since the library's labelled metrics would cost more than the call itself."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._calls: Counter[tuple[str, Status]] = Counter()
        self._buckets: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        host.runtime.observers.append(self._observe)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._counts()
        runtime = self._host.runtime
        outages = Counter(tool.outage() is None for tool in list(runtime.catalog.serving.values()))
        tools = GaugeMetricFamily("toolcrib_tools", "Registered tools.", labels=["state"])
        tools.add_metric(["in_service"], outages[True])
        tools.add_metric(["out_of_service"], outages[False])
        yield tools
        sources = GaugeMetricFamily("toolcrib_source_up", "1 while a source is connected.", labels=["source"])
        for source in runtime.sources:
            sources.add_metric([source.name], source.tried and not source.problem)
        yield sources
        yield GaugeMetricFamily("toolcrib_store_up", "1 while the store answers.", self._host.is_store_up())
        yield GaugeMetricFamily(
            "toolcrib_rate_limits_shared", "1 while Redis answers.", shares_rates(runtime)
        )
        with suppress(StoreError):
            waiting = self._host.reach().count_pending()
            yield GaugeMetricFamily("toolcrib_approvals_pending", "Calls that wait for a person.", waiting)

    def _counts(self) -> list[Metric]:
        calls = CounterMetricFamily("toolcrib_calls", "Calls by outcome.", labels=["tool", "status"])
        times = HistogramMetricFamily("toolcrib_call_seconds", "Time in the pipeline.", labels=["tool"])
        with self._lock:
            for (name, status), count in self._calls.items():
                calls.add_metric([name, status.value], count)
            for name, counts in self._buckets.items():
                buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(counts), strict=True)
                times.add_metric([name], list(buckets), self._seconds[name])
        return [calls, times]

    def _observe(self, call: Observed) -> None:
        name, status, seconds = call.tool if call.version else _UNLISTED, call.status, call.seconds
        with self._lock:
            self._calls[name, status] += 1
            self._buckets[name][bisect_left(_BOUNDS, seconds)] += 1
            self._seconds[name] += seconds


def shares_rates(runtime: Runtime) -> bool:
    rates = runtime.shared_rates
    return rates is not None and rates.is_up()
