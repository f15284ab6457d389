"""Puts a profile's model on a board (docs/protocol.md). Until the last step the board keeps its old one."""

import logging
from base64 import b64encode
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from teasense.core.errors import TeasenseError
from teasense.cues import Windows
from teasense.export.builder import BUDGET_BYTES, MAX_CHECKED_WINDOWS, BoardModel, build_model
from teasense.protocol.hello import Hello
from teasense.protocol.label_transfer import LABELS_PENDING_REPLY, LabelDownloader
from teasense.recognition.recogniser import Recogniser
from teasense.storage import Profile, ProfileBusyError
from teasense.storage.history import merge_blocks
from teasense.transport.board_commands import BoardCommandClient
from teasense.transport.serial_port import BAUD_RATE, PortError, SerialPort

CHUNK_SIZE = 174  # In base64, and behind `put OFFSET`, it fills a line of 250 bytes.

log = logging.getLogger("teasense")


@dataclass(frozen=True)
class PushResult:
    port: str
    model: BoardModel
    contexts: list[str]


def push_model(
    profile_directory: Path, port: AbstractContextManager[str], baud_rate: int | None = None
) -> PushResult:
    """Collect the board's labels, then send the model. `port` yields the port's name and reserves it."""
    # A mistyped directory is reported before the board is touched.
    Profile(profile_directory, write=False).close()
    with port as url, closing(SerialPort(url, baud_rate or BAUD_RATE, max_batch_delay_s=0)) as serial_port:
        board = BoardCommandClient(serial_port, url)
        hello = board.perform_handshake()
        collect_labels(board, profile_directory)
        model, contexts = build_profile_model(hello, profile_directory)
        send_model(board, model.data)
    return PushResult(url, model, contexts)


def collect_labels(board: BoardCommandClient, profile_directory: Path) -> None:
    """Move the board's labels to the profile. If a daemon has it locked, they stay active on the board."""

    def store_label(label: bytes) -> bool:
        try:
            with (
                suppress(ProfileBusyError),
                Recogniser(Profile(profile_directory, lock_timeout_s=0)) as recogniser,
            ):
                log.info("Collected a label: %s.", recogniser.import_board_label(label))
                return True
        except TeasenseError as error:
            log.warning("A label stays on the board: %s.", error)
        return False

    requests: list[bytes] = []
    collector = LabelDownloader(requests.append, store_label)
    collector.handle_reply(LABELS_PENDING_REPLY)
    while requests:
        collector.handle_reply(board.send_command(requests.pop().decode().strip()))


def build_profile_model(
    hello: Hello, profile_directory: Path, budget_bytes: int = BUDGET_BYTES
) -> tuple[BoardModel, list[str]]:
    """Return the model and its contexts, from every stored label and the last saved learner state."""
    with Profile(profile_directory, write=False) as profile, profile.database.transaction():
        recogniser = Recogniser(profile)
        known_channels = profile.load_channels()
        windows = _read_recent_windows(profile)
    return build_model(recogniser.learner, hello, budget_bytes, windows, known_channels), recogniser.contexts


def send_model(board: BoardCommandClient, data: bytes) -> None:
    try:
        for command in encode_model_commands(data)[:-1]:
            board.execute_command(command)
    except TeasenseError as error:
        raise TeasenseError(f"{error}. Its model is as it was") from None
    try:
        board.execute_command("commit")
    except PortError as error:
        raise TeasenseError(f"{error}. It has the old model or the new one: push again") from None


def encode_model_commands(data: bytes) -> list[str]:
    offsets = range(0, len(data), CHUNK_SIZE)
    put_commands = [
        f"put {offset} {b64encode(data[offset : offset + CHUNK_SIZE]).decode()}" for offset in offsets
    ]
    return [f"model {len(data)}", *put_commands, "commit"]


def _read_recent_windows(profile: Profile) -> list[Windows]:
    blocks: list[Windows] = []
    for recording in profile.recordings.list_recordings():
        for block in profile.cues.read_backwards(recording.id):
            blocks.append(block)
            if sum(map(len, blocks)) >= MAX_CHECKED_WINDOWS:
                return list(merge_blocks(blocks[::-1]))
    return list(merge_blocks(blocks[::-1]))
