from tests.support.daemon_rig import AcceleratedDaemonProcess

PRINT_MODULES = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"


def test_board_needs_neither_openssl_nor_arrow(profile, board):
    with AcceleratedDaemonProcess(profile, board.path, prelude=PRINT_MODULES) as daemon:
        daemon.wait_for_readings(4)
        daemon.call("label", name="rest")
        modules = set(daemon.stop()[0].splitlines()[-1].split())
    assert "teasense.daemon.loop" in modules
    assert not modules & {"_ssl", "_hashlib", "pyarrow"}
