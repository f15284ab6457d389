"""Builds and reads images of the Pico's littlefs, which is far faster than copying files through its REPL."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from littlefs import LittleFS, UserContext

BLOCK_SIZE = 4096
SIZE = 1408 * 1024  # MICROPY_HW_FLASH_STORAGE_BYTES of the RPI_PICO board
OFFSET = 2 * 1024 * 1024 - SIZE


def _create_filesystem(image: bytearray) -> LittleFS:
    context = UserContext(0)
    context.buffer = image
    return LittleFS(
        context,
        mount=False,
        block_size=BLOCK_SIZE,
        block_count=SIZE // BLOCK_SIZE,
        prog_size=256,
        read_size=32,
    )


def build_image(files: Mapping[str, bytes | str]) -> bytes:
    image = bytearray(b"\xff" * SIZE)
    filesystem = _create_filesystem(image)
    filesystem.format()
    filesystem.mount()
    for name, content in files.items():
        if "/" in name:
            filesystem.makedirs(str(PurePosixPath(name).parent), exist_ok=True)
        with filesystem.open(name, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    filesystem.unmount()
    return bytes(image)


def extract_files(image: bytes) -> dict[str, bytes]:
    filesystem = _create_filesystem(bytearray(image))
    filesystem.mount()
    files = {}
    for directory, _, names in filesystem.walk("/"):
        for name in names:
            path = f"{directory}/{name}".lstrip("/")
            with filesystem.open(path, "rb") as file:
                files[path] = file.read()
    return files
