"""Decoding Home Assistant's history into readings, beside the standard library's JSON parser alone."""

import json
from collections.abc import Iterator
from itertools import batched

from teasense.sources.home_assistant.catalog import Registries, build_catalog
from teasense.sources.home_assistant.session import MAX_BATCH_SIZE, Batch, Change
from teasense.sources.home_assistant.tracker import EntityTracker
from teasense.transport.home_assistant_client import decode_json
from teasense.transport.home_assistant_messages import HistoryRow, State

from .harness import RateComparison, measure_rate

ENTITY_COUNT, ROWS_PER_ENTITY = 200, 100


def convert_history(message: bytes) -> None:
    history = decode_json(message, dict[str, list[HistoryRow]])
    tracker = EntityTracker(0.0, {}, {}, {})
    tracker.set_catalog(build_catalog(dict.fromkeys(history, State()), Registries()))
    changes = sorted(Change(row.time, key, row.text or "") for key, rows in history.items() for row in rows)
    for batch in batched(changes, MAX_BATCH_SIZE, strict=False):
        tracker.convert_batch(Batch(list(batch), 0.0), 1e9)


def run_benchmarks() -> Iterator[RateComparison]:
    rows = [{"s": ("on", "off")[i % 2], "lu": 60.5 * i} for i in range(ROWS_PER_ENTITY)]
    message = json.dumps({f"binary_sensor.hall_{i}": rows for i in range(ENTITY_COUNT)}).encode()
    row_count = ENTITY_COUNT * ROWS_PER_ENTITY
    rate = measure_rate(lambda: convert_history(message), row_count, 3)
    peer_rate = measure_rate(lambda: json.loads(message), row_count, 3)
    yield RateComparison("Home Assistant's history", "states", rate, {"json.loads alone": peer_rate})
