"""A wiring file, checked on the host by the board's own parser, so that a bad one never reaches the board."""

from pathlib import Path

from teasense.core.errors import TeasenseError
from teasense.formats.tables.text import read_chunks
from teasense_board import wiring

MAX_DRIVER_SIZE = 32_768  # The board compiles a driver in its heap.


def read_drivers(wiring_data: bytes, directory: Path) -> dict[str, bytes]:
    """Return the driver files that the wiring names and `directory` has. The board may have the others."""
    names = {part.kind for part in wiring.parse_wiring(wiring_data.decode())}
    paths = [directory / name for name in sorted(names) if name.endswith(wiring.DRIVER_SUFFIX)]
    return {path.name: _read_driver(path) for path in paths if path.is_file()}


def _read_driver(path: Path) -> bytes:
    if path.stat().st_size > MAX_DRIVER_SIZE:
        raise TeasenseError(f"a driver has at most {MAX_DRIVER_SIZE} bytes", path)
    return "".join(piece.text for piece in read_chunks(path)).encode()


def read_wiring(path: Path) -> bytes:
    """Validate the file and return it in UTF-8, whatever its encoding."""
    text = next((piece.text for piece in read_chunks(path)), "")  # A piece is far larger than the limit.
    if len(text.encode()) > wiring.MAX_FILE_SIZE:
        raise TeasenseError(f"a wiring file has at most {wiring.MAX_FILE_SIZE} bytes", path)
    try:
        wiring.parse_wiring(text)
    except ValueError as error:
        raise TeasenseError(str(error).replace(wiring.FILE_NAME, str(path), 1)) from None
    return text.encode()
