"""Runs on the board: plays the file `samples` through the cues and the model, and prints JSON lines."""

import gc
import json
import time
from array import array

import teasense_board.framing  # noqa: F401  Streaming needs it anyway, so its heap is not counted.
from teasense_board import unload_modules
from teasense_board.sensors import Channel

FRAME_TICKS = 10

with open("channels") as file:
    NAMES, SCALES, OFFSETS, TICK_HZ = json.load(file)
CHANNELS = [Channel(name, "", SCALES[index], OFFSETS[index]) for index, name in enumerate(NAMES)]


def measure_heap() -> int:
    gc.collect()
    return gc.mem_alloc()


def play_fixed_point(with_model: bool) -> None:
    """Print the heap in use. Then, for each second: cues, state, time, longest call and bytes allocated."""
    before = measure_heap()
    from teasense_board.cues import Cues
    from teasense_board.recogniser import Recogniser

    code_bytes = measure_heap() - before
    cues = Cues(CHANNELS, [1] * len(CHANNELS), TICK_HZ)
    recogniser = None
    if with_model:
        recogniser = Recogniser(open("model", "rb"), cues)  # noqa: SIM115
    unload_modules("layout", "descriptors", "model")
    print(json.dumps([code_bytes, measure_heap() - before]))
    frame = bytearray(2 * FRAME_TICKS * len(CHANNELS))
    tick = total_us = max_step_us = allocated = 0
    with open("samples", "rb") as file:
        while file.readinto(frame):
            before = gc.mem_alloc() if (tick + FRAME_TICKS) % TICK_HZ == 0 else 0  # It takes a while.
            start = time.ticks_us()
            cues.add_frame(frame, 0, tick, 0, FRAME_TICKS)
            total_us += time.ticks_diff(time.ticks_us(), start)
            tick += FRAME_TICKS
            while cues.busy or (recogniser and recogniser.busy):
                start = time.ticks_us()
                if not cues.busy:
                    recogniser.run_step()
                elif cues.run_step() and recogniser:
                    recogniser.start_decision(cues.values, cues.after_gap)
                step_us = time.ticks_diff(time.ticks_us(), start)
                total_us += step_us
                max_step_us = max(max_step_us, step_us)
            if before:
                allocated = gc.mem_alloc() - before
                state = recogniser.state if recogniser else 0
                print(json.dumps([list(cues.values), state, total_us, max_step_us, allocated]))
                total_us = max_step_us = 0


def play_floats(units: list[tuple[float, float]], seconds: int) -> None:
    """Print each second's state and time."""
    import floats

    from teasense_board.cues import Cues
    from teasense_board.model import Model

    channel_count = len(CHANNELS)
    samples = array("H", range(channel_count * TICK_HZ))  # Allocated before the floats fragment the heap.
    with open("model", "rb") as file:
        model = Model(file, Cues(CHANNELS, [1] * channel_count, TICK_HZ))
        recogniser = floats.Recogniser(model, file, units)
    with open("samples", "rb") as file:
        for _ in range(seconds):
            file.readinto(samples)
            gc.collect()
            start = time.ticks_us()
            columns = [
                [
                    samples[index] * channel.scale + channel.offset
                    for index in range(column, len(samples), channel_count)
                ]
                for column, channel in enumerate(CHANNELS)
            ]
            state = recogniser.decide(floats.compute_cues(columns))
            print(json.dumps([state, time.ticks_diff(time.ticks_us(), start)]))
