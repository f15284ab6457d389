import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from teasense.core.errors import TeasenseError
from teasense.transport import port_discovery
from teasense.transport.serial_port import PortError


@pytest.fixture
def attach_port(monkeypatch, tmp_path):
    """A function that adds a simulated USB port to a built-in port, two radio dongles and a modem."""
    ports = []
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    monkeypatch.setattr(port_discovery, "STABLE_LINK_DIRECTORY", tmp_path / "by-id")

    def attach_port(name, vid, pid, description):
        port = ListPortInfo(str(tmp_path.resolve() / name))
        port.vid, port.pid, port.description = vid, pid, description
        ports.append(port)
        return port.device

    attach_port("ttyAMA0", None, None, "ttyAMA0")
    attach_port("ttyUSB7", 0x10C4, 0xEA60, "Sonoff Zigbee 3.0 USB Dongle Plus")
    attach_port("ttyACM7", 0x0658, 0x0200, "ttyACM7")
    attach_port("ttyUSB8", 0x2C7C, 0x0125, "EG25-G")
    return attach_port


def test_non_board_devices_are_listed_in_the_error(attach_port):
    with pytest.raises(PortError, match=r"no board.*Sonoff"):
        port_discovery.find_board()


@pytest.mark.parametrize(
    "description",
    ["ZBT-2", "ZWA-2", "SkyConnect v1.0", "SMLIGHT SLZB-07Mg24", "TI CC2531 USB CDC", "u-blox GNSS receiver"],
)
def test_non_board_device_is_excluded_by_description(attach_port, description):
    attach_port("ttyUSB0", 0x10C4, 0xEA60, description)
    with pytest.raises(PortError, match=f"no board.*{description}"):
        port_discovery.find_board()


def test_single_board_is_found_by_its_stable_link(attach_port, tmp_path):
    device = attach_port("ttyUSB0", 0x10C4, 0xEA60, "CP2102 USB to UART Bridge Controller")
    assert port_discovery.find_board() == device
    (tmp_path / "by-id").mkdir()
    (tmp_path / "by-id/usb-board").symlink_to("../ttyUSB0")
    assert port_discovery.find_board() == str(tmp_path / "by-id/usb-board")


def test_several_boards_are_listed(attach_port):
    attach_port("ttyACM0", 0x2E8A, 5, "Board in FS mode")
    attach_port("cu.usbmodem101", 0x2341, 0x43, "Arduino Uno")
    with pytest.raises(TeasenseError, match=r"several.*Arduino Uno.*FS mode") as caught:
        port_discovery.find_board()
    assert not isinstance(caught.value, PortError)


def test_named_port_is_tracked_through_replugging(attach_port, tmp_path):
    (link := tmp_path / "by-id/usb-board").parent.mkdir()
    (first := tmp_path / "ttyACM0").touch()
    link.symlink_to(first)
    find_port = port_discovery.track_port(str(first))
    assert find_port() == str(first)
    link.unlink()
    assert find_port() == str(first)
    (second := tmp_path / "ttyACM1").touch()
    link.symlink_to(second)
    assert find_port() == str(link)


def test_known_vendor_is_preferred_to_a_usb_bridge(attach_port):
    attach_port("ttyUSB0", 0x10C4, 0xEA60, "CP2102 USB to UART Bridge Controller")
    device = attach_port("ttyACM0", 0x2E8A, 5, "Board in FS mode")
    assert port_discovery.find_board() == device


@pytest.mark.parametrize(
    ("vid", "pid", "description"),
    [
        (0x10C4, 0xEA60, "Silicon Labs CP210x USB to UART Bridge (COM4)"),
        (0x303A, 0x4001, "USB Serial Device (COM4)"),
    ],
)
def test_unnamed_windows_port_is_not_a_board(attach_port, vid, pid, description):
    attach_port("COM4", vid, pid, description)
    with pytest.raises(PortError, match=r"name the board's: .*COM4"):
        port_discovery.find_board()
    device = attach_port("COM5", 0x2E8A, 5, "USB Serial Device (COM5)")
    assert port_discovery.find_board() == device
