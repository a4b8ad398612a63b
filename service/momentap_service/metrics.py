"""Prometheus metrics. No label holds a filter's name or anything else that a client chooses."""

import time
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_METHODS = ("GET", "HEAD", "PUT", "POST", "PATCH", "DELETE", "OPTIONS")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics(Collector):
    def __init__(self) -> None:
        # These three change with every frame, where a Counter's lock would be a tenth of the cost.
        self.frames = self.samples = self.clipped = 0
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"momentap_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"momentap_{name}", meaning, labels, buckets=_SECONDS, registry=registry)

        self.requests = counter("http_requests", "HTTP requests.", "method", "route", "status")
        self.request_seconds = histogram("http_request_seconds", "Time to the start of the answer.", "route")
        self.errors = counter("errors", "Refusals and failures, over HTTP and in streams.", "code")
        self.store_failures = counter("store_failures", "Store operations that failed.")
        self._checkpoints = counter("checkpoints", "Filter states written to the store.")
        self._store_bytes = counter("store_written_bytes", "Bytes written to the store.")
        self._store_seconds = histogram("store_write_seconds", "Time to make a batch of writes durable.")

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"momentap_{name}", meaning, registry=self.registry).set_function(read)

    def wrote(self, rows: int, size: int, seconds: float) -> None:
        self._checkpoints.inc(rows)
        self._store_bytes.inc(size)
        self._store_seconds.observe(seconds)

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("momentap_frames", "Frames and process calls filtered.", self.frames)
        yield CounterMetricFamily("momentap_samples", "Samples filtered.", self.samples)
        yield CounterMetricFamily("momentap_clipped_values", "s16 output values saturated.", self.clipped)


class CountRequests:
    """Middleware that counts and times HTTP requests, by the template of their route."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def count(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                method = scope["method"] if scope["method"] in _METHODS else "other"
                self._metrics.requests.labels(method, route, message["status"]).inc()
                self._metrics.request_seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, count if scope["type"] == "http" else send)
