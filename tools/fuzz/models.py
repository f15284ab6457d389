"""Fuzz targets for stored models, profiles and routines. Inputs omit the CRC, which is appended here."""

import io
from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from teasense import EventLog, Readings, Recogniser, Routine, RoutineTracker, Span, TeasenseError
from teasense.export import build_model
from teasense.protocol.board_cues import BoardCues
from teasense.protocol.hello import parse_hello
from teasense.protocol.link import STREAM_COMMAND, Link
from teasense.storage.blobs import CHECKSUM_SIZE, append_checksum
from teasense.storage.recordings import RecordingStore
from teasense_board import recogniser as firmware
from teasense_board.cues import Cues
from teasense_board.model import ModelError
from tools.fuzz.simulated import (
    HOME_CLOCK,
    HOME_LABELS,
    HOME_START_TIME,
    SimulatedBoard,
    create_taught_board_recogniser,
    create_taught_home_recogniser,
    simulate_board_readings,
    simulate_home_readings,
)
from tools.fuzz.target import Target, check_decisions, get_temporary_path, write_input_file

_JSON_COLUMNS = (
    ("facts", "value"),
    ("layouts", "description"),
    ("recordings", "clock"),
    ("lessons", "contexts_before"),
)


@dataclass(frozen=True)
class _StoredModelTarget:
    """Stores each input with a valid CRC. The model must load or be rebuilt from the labels."""

    create_recogniser: Callable[[], Recogniser]
    get_readings: Callable[[], Readings]

    def generate_seeds(self) -> list[bytes]:
        with self.create_recogniser() as recogniser:
            recogniser.save()
            return [recogniser.profile.database.get_metadata("model")[:-CHECKSUM_SIZE]]

    def check_model(self, data: bytes) -> None:
        with self.create_recogniser() as original:
            original.save()
            try:
                self._load_and_use_model(original, append_checksum(data))
            except TeasenseError as error:
                raise AssertionError("the model was neither loaded nor rebuilt") from error

    def _load_and_use_model(self, original: Recogniser, model: bytes) -> None:
        original.profile.database.set_metadata("model", model)
        recogniser, readings = Recogniser(original.profile), self.get_readings()
        assert recogniser.contexts == original.contexts, "the contexts differ from the labels' contexts"
        times = readings.times - readings.times[0] + original.latest_time
        check_decisions([recogniser.feed(replace(readings, times=times))])
        recogniser.teach([recogniser.latest_span("the end")])
        recogniser.clusters()
        recogniser.save()


def _read_json_cells(recogniser: Recogniser) -> list[tuple[str, str, int, bytes]]:
    """Save the profile, and return (table, column, row ID, text) for each JSON cell."""
    recogniser.save()
    return [
        (table, column, row_id, text.encode())
        for table, column in _JSON_COLUMNS
        for row_id, text in recogniser.profile.database.fetch_rows(f"SELECT rowid, {column} FROM {table}")
        if isinstance(text, str)
    ]


def _generate_profile_seeds() -> list[bytes]:
    with create_taught_board_recogniser() as recogniser:
        return [b"\n".join(text for *_, text in _read_json_cells(recogniser))]


def _check_profile(data: bytes) -> None:
    """Replace each JSON cell by a line of `data`, and delete the model to force a rebuild from them."""
    with create_taught_board_recogniser() as original:
        database = original.profile.database
        for (table, column, row_id, _), line in zip(
            _read_json_cells(original), data.split(b"\n"), strict=False
        ):
            sql = f"UPDATE OR IGNORE {table} SET {column} = CAST(? AS TEXT) WHERE rowid = ?"
            database.execute(sql, line, row_id)
        database.execute("DELETE FROM facts WHERE key = 'model'")
        original.profile.recordings = RecordingStore(database)
        original.profile.get_status()
        recogniser = Recogniser(original.profile)
        recogniser.clusters()
        check_decisions([recogniser.feed(simulate_board_readings())])
        recogniser.undo()


@cache
def _get_board_cues() -> Cues:
    board = SimulatedBoard().board
    return Cues(board.channels, board.dividers, board.tick_hz)


def _generate_board_model_seeds() -> list[bytes]:
    link = Link()
    link.receive_reads(SimulatedBoard().run_for(1, STREAM_COMMAND))
    assert link.hello
    with create_taught_board_recogniser() as recogniser:
        return [build_model(recogniser.learner, link.hello).data[:-CHECKSUM_SIZE]]


def _check_board_model(data: bytes) -> None:
    try:
        recogniser = firmware.Recogniser(io.BytesIO(append_checksum(data)), _get_board_cues())
    except ModelError as error:
        raise TeasenseError(str(error)) from None
    random, vector = np.random.default_rng(0), _get_board_cues().values
    for second, value_limit in enumerate((1024, 1, 0x10000, 1024)):
        vector[:] = array("H", random.integers(value_limit, size=len(vector)).tolist())
        assert recogniser.decide(vector, after_gap=not second) in recogniser.names
        assert 0 <= recogniser.confidence <= 100, "a confidence is out of range"
        recogniser.teach("new", vector)


def _generate_board_label_seeds() -> list[bytes]:
    with TemporaryDirectory() as directory:
        board = SimulatedBoard(directory)
        board.run_for(5)
        board.run_for(1, b"label at rest\n")
        return [path.read_bytes() for path in Path(directory).iterdir()]


def _check_board_label(data: bytes) -> None:
    with create_taught_board_recogniser() as recogniser:
        recogniser.import_board_label(_update_cue_checksum(data))
        check_decisions([recogniser.feed(simulate_board_readings())])
        recogniser.save()


def _update_cue_checksum(label: bytes) -> bytes:
    """Set the checksum in the label's header to that of its hello's cues, if the label parses."""
    with suppress(ValueError):
        header, hello, vectors = label.split(b"\n", 2)
        version, _, other_fields = header.split(b" ", 2)
        checksum = BoardCues(parse_hello(hello)).checksum
        return b"%b %d %b\n%b\n%b" % (version, checksum, other_fields, hello, vectors)
    return label


def _generate_routine_seeds() -> list[bytes]:
    log, path = EventLog.of([simulate_home_readings(day_count=9)], HOME_CLOCK), get_temporary_path("routine")
    Routine.of(log).taught(
        log, [*HOME_LABELS, Span(HOME_START_TIME + 12 * 3600, HOME_START_TIME + 14 * 3600, "lunch")]
    ).save(path, overwrite=True)
    return [path.read_bytes()]


def _check_routine(data: bytes) -> None:
    routine, log = Routine.load(write_input_file(data)), EventLog.of([simulate_home_readings()], HOME_CLOCK)
    "".join(routine.assign(log).names).encode()
    routine.taught(log, HOME_LABELS).refit_habits(log).save(get_temporary_path("routine"), overwrite=True)
    tracker = RoutineTracker(HOME_CLOCK, routine)
    tracker.feed(simulate_home_readings())
    tracker.finish()


_BOARD_TARGET = _StoredModelTarget(create_taught_board_recogniser, simulate_board_readings)
_HOME_TARGET = _StoredModelTarget(create_taught_home_recogniser, simulate_home_readings)
TARGETS = {
    "model": Target(_BOARD_TARGET.generate_seeds, _BOARD_TARGET.check_model),
    "home-model": Target(_HOME_TARGET.generate_seeds, _HOME_TARGET.check_model),
    "profile": Target(_generate_profile_seeds, _check_profile),
    "board-model": Target(_generate_board_model_seeds, _check_board_model),
    "board-label": Target(_generate_board_label_seeds, _check_board_label),
    "routine": Target(_generate_routine_seeds, _check_routine),
}
