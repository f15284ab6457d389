"""Measures the board's heap from an app.py, which also records the contexts.

The figures are of the whole heap, so they include MicroPython's own 4 KB and this app's 1 KB.
"""

import json

from pico.connection import Pico

# The app runs the garbage collector once, after 3 s, and allocates nothing: later growth is the firmware's.
APP = """
import array, gc, machine
heap_bytes = array.array("i", bytes(120))
def sample_heap(timer):
    heap_bytes[0] += 1
    if heap_bytes[0] == 3:
        gc.collect()
    if heap_bytes[0] < len(heap_bytes):
        heap_bytes[heap_bytes[0]] = gc.mem_alloc()
recognised = [""] * 12
def on_context(context):
    recognised[recognised.index("")] = context
timer = machine.Timer(period=1000, callback=sample_heap)
"""


def read_heap_and_contexts(pico: Pico) -> tuple[list[int], list[str]]:
    """Stop the firmware; return the heap bytes per second since the collection, and the known contexts."""
    heap_bytes, recognised = json.loads(
        pico.execute(
            "import app, json; app.timer.deinit(); print(json.dumps([list(app.heap_bytes), app.recognised]))"
        )
    )
    return heap_bytes[3 : heap_bytes[0] + 1], [name for name in recognised if name not in ("", "unknown")]
