"""The firmware's main loop, one step at a time: sample, recognise, and poll the serial input.

The caller sleeps for the microseconds that `step` returns. In the steady state no step allocates. Modules are
imported on first use, since their code takes heap.
"""

import gc
import sys

from teasense_board import label_request, unload_modules
from teasense_board.framing import HELLO, REPLY
from teasense_board.sampling import Sampler
from teasense_board.schedule import Schedule

if sys.implementation.name != "micropython":
    from collections.abc import Callable

    from teasense_board.cpython import Clock, Receiver, Stream, const, micropython
    from teasense_board.framer import Framer
    from teasense_board.inference import InferenceTask
    from teasense_board.sensors import Sensor
    from teasense_board.storage import Storage

_IDLE_WAIT_US = const(20_000)  # An input latency that a user does not notice.
_MAX_STEP_US = const(2500)  # The longest inference step.
_MAX_ERROR_LENGTH = const(200)  # Characters, which fit the smallest frame at four bytes each.


class Board:
    def __init__(
        self,
        sensors: "list[Sensor]",
        clock: "Clock",
        stream: "Stream",
        create_link: "Callable[[Board], Receiver]",
        on_context: "Callable[[str], object] | None" = None,
        directory: str | None = None,
    ) -> None:
        """`directory` holds the model and the labels. Without one, the board samples only for a host."""
        from teasense_board.plan import Plan

        plan = Plan(sensors)
        self.sensors = sensors
        self.clock = clock
        self.stream = stream
        self.on_context = on_context
        self.tick_hz = plan.tick_hz
        self.channels = plan.channels
        self.dividers = plan.channel_dividers
        self.streaming = self.sending_cues = self._interactive = False
        self.missed_ticks = self.hello_tick = 0
        self.last_error = ""
        self.sampler = Sampler(plan, self._on_frame)
        self.schedule = Schedule(clock, plan.tick_hz)
        self.storage: Storage | None = None
        self.inference: InferenceTask | None = None
        self.poll_app: Callable[[], None] | None = None  # If set, cues are computed in every stream too.
        self.start_app_task: Callable[[Board], object] | None = None  # Sets `poll_app` for a label request.
        self._create_link = create_link
        self._link: Receiver | None = None  # Created when the first byte arrives.
        self._framer: Framer | None = None  # Created for the first stream.
        self._idle = True  # Not sampling: before the first step, and with neither a stream nor inference.
        self._pending = True  # There may be work to do between ticks.
        if directory is not None:
            from teasense_board import storage

            self.storage = storage.Storage(directory)
            self.start_inference()

    @micropython.viper
    def step(self) -> int:
        """Run the work that is due, and return the microseconds until the next call."""
        if self._idle and self._poll_idle():
            return _IDLE_WAIT_US
        schedule = self.schedule
        tick_count = int(schedule.consume_ticks())
        if tick_count > 1:
            self._skip_ticks(tick_count - 1)
        elif tick_count:  # noqa: SIM102
            # Other tasks wait for the end of a frame, which keeps the remaining ticks cheap.
            if self.sampler.sample_tick():
                self._run_frame_tasks()
        if self._pending:
            return int(self._run_pending())
        return int(schedule.get_wait_us())

    def start_stream(self, send_cues: bool) -> None:
        """Stream cues or samples in frames. In a running stream, only switch between the two."""
        if not self.streaming:
            self.sampler.flush()
            storage = self.storage
            if storage and not (
                send_cues or self.poll_app or storage.labels or storage.collected_labels or storage.has_model
            ):
                self.inference = None  # Its code and buffers are a third of the heap.
                unload_modules(
                    "inference", "cues", "bodies", "fixed_point", "transfers", "teaching", "labels"
                )
                gc.collect()
            if not self._framer:
                from teasense_board import framer

                self._framer = framer.Framer(self.stream.write, self.encode_hello())
            self._framer.sequence = 0
            self.sampler.restart()
            if self.inference:
                self.inference.restart()
            self.streaming = True
            self._idle = False
            # Twice, so that one damaged hello does not lose the samples up to the next.
            self.send_hello()
            self.send_hello()
            self.schedule.restart()
        self.sending_cues = send_cues

    def stop_stream(self) -> None:
        """Send the buffered samples, and return to text mode."""
        self.sampler.flush()
        self.streaming = self.sending_cues = False
        if self.storage:
            self.start_inference()
        self._idle = not self.inference

    def start_inference(self) -> None:
        """Compute cues from now on, and recognise if there is a model."""
        if self.inference:
            return
        from teasense_board import cues, inference

        try:
            extractor = cues.Cues(self.channels, self.dividers, self.tick_hz)
            unload_modules("layout", "descriptors")
            self.inference = inference.InferenceTask(
                extractor, self.storage, self._on_cues, self.on_context, self.report_error
            )
        except (ValueError, MemoryError) as error:
            self.report_error(f"no cues: {error}")
        else:
            self.inference.load_stored_model()
            if not self.streaming:  # In a stream, the loading time must appear as a gap.
                self.schedule.restart()

    def set_interactive(self, enabled: bool) -> None:
        """Poll the input on every step instead of once per frame. Has no effect in a stream."""
        self._interactive = enabled and not self.streaming

    def report_error(self, message: str) -> None:
        """Send an unsolicited note, unless it equals the previous one. `status` repeats it."""
        message = " ".join(message.split())[:_MAX_ERROR_LENGTH]
        if message != self.last_error:
            self.last_error = message
            self.send_text(REPLY, bytearray(("note: " + message).encode()))

    def send_text(self, frame_type: int, text: bytearray) -> None:
        """Send `text` as a frame in a stream, and otherwise as a line."""
        if self.streaming and self._framer:
            self._framer.send_text(frame_type, self.sampler.tick, text)
        else:
            self.stream.write(text + b"\r\n")

    def send_hello(self) -> None:
        self.hello_tick = self.sampler.tick
        self.send_text(HELLO, self.encode_hello())

    def encode_hello(self) -> bytearray:
        if self._framer:
            return self._framer.hello
        from teasense_board.plan import Plan

        hello = Plan(self.sensors).encode_hello()
        unload_modules("plan")
        return hello

    def _on_frame(self, sampler: Sampler, size: int) -> None:
        sending_samples = self.streaming and not self.sending_cues
        if sending_samples and self._framer:
            self._framer.send_samples(sampler, size)
        inference = self.inference
        if inference and (inference.recogniser or not sending_samples or self.poll_app):
            inference.add_frame(sampler)

    def _on_cues(self, task: "InferenceTask") -> None:
        if self.sending_cues and self._framer:
            self._framer.send_cues(task.cues.values, task.cues.tick, task.checksum_words)

    def _skip_ticks(self, tick_count: int) -> None:
        self.missed_ticks += tick_count
        self.sampler.skip_ticks(tick_count)
        self.sampler.sample_tick()
        self._run_frame_tasks()

    def _poll_idle(self) -> bool:
        """Poll the input, and return whether there is still no reason to sample."""
        self._poll_input()
        self.schedule.restart()
        self._idle = not (self.inference or self.streaming)
        return self._idle

    def _run_pending(self) -> int:
        inference = self.inference
        while inference and inference.busy:
            inference.run_step()
            if self.schedule.get_wait_us() < _MAX_STEP_US:
                return self.schedule.get_wait_us()
        if self._interactive or self.tick_hz * _IDLE_WAIT_US < 1_000_000:
            self._poll_input()
            return min(self.schedule.get_wait_us(), _IDLE_WAIT_US)
        self._pending = False
        return self.schedule.get_wait_us()

    def _run_frame_tasks(self) -> None:
        self._pending = True
        self._poll_input()
        if self._link:
            self._link.check_timers()
        if self.poll_app:
            self.poll_app()
        elif label_request[0] is not None and self.start_app_task:
            self.start_app_task(self)

    def _poll_input(self) -> None:
        byte = self.stream.read_byte()
        if byte >= 0:
            if not self._link:
                self._link = self._create_link(self)
            self._link.receive(byte)
