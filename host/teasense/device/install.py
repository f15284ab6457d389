"""Installs the firmware: stage it beside the old one, verify it, swap the two, and wait for its hello."""

import hashlib
import itertools
import logging
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import PurePosixPath

from teasense.core.errors import TeasenseError
from teasense.device.firmware import MAIN_FILE, PACKAGE, compile_firmware, read_sources
from teasense.device.repl import Repl, open_repl
from teasense.device.wireless import find_build_mismatch
from teasense.protocol.hello import Hello
from teasense.protocol.link import KEEP_ALIVE_S, STREAM_COMMAND, Link
from teasense.transport.board_commands import BoardCommandClient
from teasense.transport.serial_port import PortError, SerialPort
from teasense_board.wiring import FILE_NAME as WIRING

STAGING_DIRECTORY = f"{PACKAGE}.new"
# Windows may look for a driver first, and a board that got sources has to compile them.
START_TIMEOUT_S = 60.0
RETRY_INTERVAL_S = 0.25
MAX_TEXT_SIZE = 4096  # Of a board's output when it fails to start; enough for a traceback.

log = logging.getLogger("teasense")


def install_firmware(
    port: str,
    wiring: bytes | None = None,
    drivers: Mapping[str, bytes] | None = None,
    is_new_micropython: bool = False,
) -> Hello:
    """Install the firmware and, if given, the wiring file and drivers. Return the restarted board's hello."""
    with open_repl(port) as repl:
        if build_error := find_build_mismatch(repl):
            if is_new_micropython:  # The right build has another filesystem, so files put there now are lost.
                raise TeasenseError(build_error, port)
            log.warning("Note that %s. That erases the board's files.", build_error)
        files = compile_firmware(repl.evaluate("getattr(sys.implementation, '_mpy', 0)"))
        if files is None:
            log.warning(
                "No compiler here suits the board's MicroPython, so it gets sources and starts slower."
            )
        user_files = {**(drivers or {}), **({} if wiring is None else {WIRING: wiring})}
        _replace_files(repl, (files or read_sources()) | user_files)
        repl.reset()
    return _wait_for_hello(port)


def _replace_files(repl: Repl, files: Mapping[str, bytes]) -> None:
    """Install `files`. No existing file changes until all the new ones have been verified."""
    file_names = repl.list_files()
    if STAGING_DIRECTORY in file_names:
        repl.execute(f"remove({STAGING_DIRECTORY!r})")
    expected_digests = {path: hashlib.sha256(data).digest() for path, data in files.items()}
    installed_digests: dict[str, bytes] = {}
    changed_names = []
    # The package comes first, so that main.py finds it.
    for name in dict.fromkeys(map(_get_top_level, files)):
        digests = repl.read_checksums(name) if name in file_names else {}
        installed_digests |= digests
        if digests != {
            path: digest for path, digest in expected_digests.items() if _get_top_level(path) == name
        }:
            changed_names.append(name)
    if not changed_names:
        log.info("The firmware is up to date.")
        return

    _stage_files(
        repl,
        {path: data for path, data in files.items() if _get_top_level(path) in changed_names},
        expected_digests,
    )
    for name in changed_names:
        is_ours = (name == PACKAGE and not _has_unknown_files(installed_digests, files)) or (
            name == MAIN_FILE
            and installed_digests.get(MAIN_FILE) == installed_digests.get(f"{PACKAGE}/{MAIN_FILE}", b"")
        )
        swap_code = f"os.rename('{STAGING_DIRECTORY}/{name}', {name!r})"
        if name in file_names:
            old_path = f"{STAGING_DIRECTORY}/{name}.old" if is_ours else _choose_backup_name(name, file_names)
            swap_code = f"os.rename({name!r}, {old_path!r})\n{swap_code}"
            if not is_ours:
                log.info("The board's %s is kept there as %s.", name, old_path)
        repl.execute(swap_code)
    repl.execute(f"remove({STAGING_DIRECTORY!r})")


def _stage_files(repl: Repl, files: Mapping[str, bytes], expected_digests: Mapping[str, bytes]) -> None:
    log.info("Copying %d files, %d kB.", len(files), sum(map(len, files.values())) / 1000 + 1)
    try:
        for directory in sorted({directory for path in files for directory in PurePosixPath(path).parents}):
            repl.execute(f"os.mkdir({str(STAGING_DIRECTORY / directory)!r})")
        for path, data in files.items():
            repl.write(f"{STAGING_DIRECTORY}/{path}", data)
        if repl.read_checksums(STAGING_DIRECTORY) != {
            f"{STAGING_DIRECTORY}/{path}": expected_digests[path] for path in files
        }:
            raise TeasenseError("the copy on the board is damaged, so it was not installed", repl.port)
    except TeasenseError:
        with suppress(TeasenseError):
            repl.execute(f"remove({STAGING_DIRECTORY!r})")
        raise


def _has_unknown_files(installed_digests: Iterable[str], firmware: Iterable[str]) -> bool:
    """Whether the board's package has a file that is neither compiled code nor a firmware module's source."""
    source_paths = {re.sub(r"\.mpy$", ".py", path) for path in firmware}
    return any(
        _get_top_level(path) == PACKAGE and not path.endswith(".mpy") and path not in source_paths
        for path in installed_digests
    )


def _get_top_level(path: str) -> str:
    return path.partition("/")[0]


def _choose_backup_name(name: str, existing_names: list[str]) -> str:
    candidates = (f"{name}.backup{number}" for number in itertools.count(1))
    return next(candidate for candidate in candidates if candidate not in existing_names)


def _wait_for_hello(url: str) -> Hello:
    """The port vanishes while the board resets, perhaps after we have opened it again."""
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        time.sleep(RETRY_INTERVAL_S)
        try:
            with closing(SerialPort(url)) as port:
                return _request_hello(port, deadline)
        except PortError as error:
            if time.monotonic() > deadline:
                raise TeasenseError(f"the firmware is installed, but {error.cause}", url) from None


def _request_hello(port: SerialPort, deadline: float) -> Hello:
    link, text, last_request_s = Link(), b"", 0.0
    while not link.hello:
        if time.monotonic() > deadline:
            raise PortError("it sent no hello")
        if time.monotonic() > last_request_s + KEEP_ALIVE_S:
            port.write(STREAM_COMMAND)
            last_request_s = time.monotonic()
        link.receive(data := port.read(), time.time())
        text = (text + data)[-MAX_TEXT_SIZE:]
        if link.decode_error or (not link.hello and (reason := _find_startup_error(text))):
            reason = link.decode_error.cause if link.decode_error else reason
            raise TeasenseError(f"the firmware is installed, but does not start: {reason}", port.url)
    commands = BoardCommandClient(port, port.url)
    commands.perform_handshake()
    if last_error := commands.send_command("status").partition("last fault: ")[2]:
        log.warning("The board reports: %r", last_error)
    return link.hello


def _find_startup_error(text: bytes) -> str | None:
    """Return the firmware's error or a traceback's last line. Ignore the reply to a truncated command."""
    match = re.search(rb"^(?:error: (?!unknown command)|(?=\w+Error))([^\0-\x1f]+)\r\n", text, re.MULTILINE)
    return match[1].decode(errors="replace") if match else None
