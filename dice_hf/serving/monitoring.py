"""Logs a line of JSON for each request, and keeps Prometheus metrics. Neither holds any text or group."""

import json
import logging
import os
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector

from dice_hf.text.hidden import Hidden
from dice_hf.text.records import NAME, TERM, TITLE
from dice_hf.text.slots import PRONOUN_SLOTS

log = logging.getLogger("dice_hf.requests")
HUNG_UP = 499
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names the folder through which workers add up their metrics."""
_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


class RequestRecord:
    """What is logged of one request. Each public attribute is a field of its line."""

    def __init__(self, route: str) -> None:
        self.id, self.route, self.status = uuid.uuid4().hex, route, HUNG_UP
        self.error: str | None = None
        self.seconds: dict[str, float] = {}
        self.hidden = Counter[str]()
        self._began = time.perf_counter()

    def reached(self, stage: str) -> None:
        """Record the seconds from the request's arrival to this stage."""
        self.seconds.setdefault(stage, round(time.perf_counter() - self._began, 4))

    def count(self, hidden: Iterable[Hidden]) -> None:
        """Count what was hidden by broad kind. A finer role, such as "sorority", would tell the group."""
        roles = (span.role for one in hidden for span in one.spans)
        self.hidden = Counter(
            role if role in (NAME, TITLE) else "pronoun" if role in PRONOUN_SLOTS else TERM for role in roles
        )


class Monitor:
    """The metrics and the log of one worker."""

    def __init__(self) -> None:
        self._registry = own = prometheus.CollectorRegistry()
        if SHARED_FOLDER_VARIABLE in os.environ:
            self._registry = prometheus.CollectorRegistry()
            MultiProcessCollector(self._registry)
        self._requests = prometheus.Counter("dice_requests", "Requests", ["route", "status"], registry=own)
        self._hidden = prometheus.Counter("dice_hidden", "Mentions that were hidden", ["kind"], registry=own)
        self._seconds = prometheus.Histogram(
            "dice_seconds", "From a request to a stage", ["route", "stage"], buckets=_BUCKETS, registry=own
        )
        self._waiting = prometheus.Gauge(
            "dice_waiting", "Requests that are not hidden yet", multiprocess_mode="livesum", registry=own
        )
        self.waiting_in_this_worker = 0

    @property
    def waiting(self) -> int:
        """The number of requests that wait for the detector, in all workers."""
        return int(self._registry.get_sample_value("dice_waiting") or 0)

    @contextmanager
    def queued(self) -> Iterator[None]:
        self.waiting_in_this_worker += 1
        try:
            with self._waiting.track_inprogress():
                yield
        finally:
            self.waiting_in_this_worker -= 1

    def metrics(self) -> tuple[bytes, str]:
        return prometheus.generate_latest(self._registry), prometheus.CONTENT_TYPE_PLAIN_0_0_4

    def finish(self, record: RequestRecord) -> None:
        record.reached("finished")
        self._requests.labels(record.route, record.status).inc()
        for kind, count in record.hidden.items():
            self._hidden.labels(kind).inc(count)
        for stage, seconds in record.seconds.items():
            self._seconds.labels(record.route, stage).observe(seconds)
        fields = {name: value for name, value in vars(record).items() if not name.startswith("_")}
        log.info(json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds"), **fields}))
