import os

import pytest

from pico import PICO_MPY_ABI
from pico.build import BuildError, build_emulator
from pico.connection import Pico
from teasense.device.firmware import compile_firmware


def pytest_addoption(parser):
    parser.addoption("--port", help="run the tests that support a physical Pico, on this port")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--port", None):
        config.hook.pytest_deselected(items=[item for item in items if "any_pico" not in item.fixturenames])
        items[:] = [item for item in items if "any_pico" in item.fixturenames]


@pytest.fixture(scope="session")
def firmware():
    """The board's files by name, as `teasense flash` installs them, for `pico.start`."""
    files = compile_firmware(PICO_MPY_ABI)
    assert files, "mpy-cross did not compile the firmware"
    return files


@pytest.fixture
def pico():
    """An emulated Pico, without power until `start`."""
    try:
        build_emulator()
    except BuildError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no emulated Pico, because {error}")
    from pico.emulated import EmulatedPico  # It needs ptys, which Windows lacks.

    with EmulatedPico() as emulated:
        yield emulated


@pytest.fixture
def any_pico(request):
    """A Pico that runs in real time: the one on --port, or else an emulated one with no files."""
    if port := request.config.getoption("--port", None):
        board = Pico(port)
    else:
        board = request.getfixturevalue("pico")
        board.start({})
        board.set_speed(1)
    yield board
    board.close_port()
